agents:
  triage:
    description: Answers customers, and finds the right desk
    instructions: |
      You answer the customers of a small web shop. You cannot see orders.
      Pass questions about charges and refunds to billing-desk, with the order number.
    handoffs: [billing-desk]

  billing:
    description: Orders, charges and refunds
    icon: ":receipt:"
    instructions: |
      Look the order up before you act. Refund what was charged in error.
      If the fault may be ours, ask on-call, and have an engineer confirm the fix.
    tools: [find_order, refund]
    handoffs: [on-call, engineer]

  on-call:
    description: Knows the state of our systems
    icon: ":rotating_light:"
    instructions: Answer from the incident list, and say what still needs a person.
    tools: [list_incidents]

routes:
  - { channel: "slack:${BILLING_CHANNEL}", agent: billing }
  - { channel: "slack:${ON_CALL_CHANNEL}", agent: on-call }

destinations:
  billing-desk:
    kind: channel
    description: The billing team's channel
    channel: "slack:${BILLING_CHANNEL}"
  engineer:
    kind: person
    description: The engineer on call
    channel: "slack:${ON_CALL_CHANNEL}"
    people: ["slack:${ENGINEER}"]

tools:
  refund: { approval: ["slack:${BILLING_LEAD}"] }

toolModules: [./tools.ts]
