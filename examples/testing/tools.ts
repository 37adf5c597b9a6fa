import { defineTool, z } from "partyline";

export const bookRoom = defineTool({
  name: "book_room",
  description: "Books a meeting room for the next hour",
  input: z.object({ room: z.enum(["Attic", "Cellar"]) }),
  effect: "write",
  approval: "requester",
  run: ({ room }, { requester }) => `${room} is booked for ${requester.name}.`,
});
