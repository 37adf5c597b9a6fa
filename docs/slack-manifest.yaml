# For Socket Mode. Paste it at https://api.slack.com/apps; slack.md has the steps.
display_information:
  name: Partyline
features:
  bot_user:
    display_name: Partyline
    always_online: true
  agent_view:
    agent_description: Answers in DMs, and in channels when mentioned.
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /partyline
      description: Run any command, such as help or status
    - command: /new
      description: Start this conversation afresh
    - command: /stop
      description: Stop the answer in progress
    - command: /pair
      description: "Admins: let someone in with their code, or this whole channel with
        `here`"
    - command: /usage
      description: What you have used of today's budget
    - command: /memory
      description: What I keep about you, or about this channel
    - command: /forget
      description: Drop a fact by its key, or erase `everything` of yours
    - command: /link
      description: Join your accounts on several platforms, or `undo` that
    - command: /agent
      description: List the agents that can answer here, or switch to one
    - command: /resume
      description: Hand a conversation that people took over back to its agent
    - command: /schedules
      description: List, pause, resume or delete scheduled jobs
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - im:history
      - users:read
      - assistant:write
      - channels:read
      - chat:write.customize
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:write
      - mpim:history
      - mpim:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - agent_session_stopped
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
