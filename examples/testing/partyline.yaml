agents:
  rooms:
    instructions: You book meeting rooms.
    tools: [book_room]
toolModules: [./tools.ts]
