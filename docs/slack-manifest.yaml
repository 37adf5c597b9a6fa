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
      description: Start a new conversation
    - command: /stop
      description: Stop the running answer
    - command: /agent
      description: List the agents, or switch to one
    - command: /memory
      description: Show what is remembered
    - command: /forget
      description: Forget a fact
    - command: /link
      description: Link your accounts on other platforms
    - command: /usage
      description: Show today's usage
    - command: /schedules
      description: List the schedules
    - command: /resume
      description: Hand the conversation back to the agent
    - command: /pair
      description: Use or approve a pairing code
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
