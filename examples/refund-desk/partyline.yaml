# A refund needs an order that has been looked up, a quote, and an admin's approval.
agents:
  refunds:
    instructions: >
      You handle refunds. Look the order up, quote the refund, and make it once the customer
      agrees to the amount.
    tools: [find_order, quote_refund, refund]
    flow: refund

flows:
  refund:
    start: new
    states:
      new: { find_order: found }
      found: { find_order: found, quote_refund: quoted }
      quoted: { find_order: found, refund: new }

toolModules: [./tools.ts]
