// One request's way through the desk, for `npm run demo` and the tests. No real model or platform
// takes part: this file plays the model, and sets the scene on the emulators.
import { fileURLToPath } from "node:url";
import type { Emulator, Script } from "partyline/testing";

export const COMPLAINT = "I was charged twice for order 1042. It has been an awful week.";
export const CONFIRMATION = "Confirmed: the retry bug was fixed at 09:40.";

/** The story's people and channels, and the variables that fit `partyline.yaml` to them. */
export function setScene(slack: Emulator, telegram: Emulator) {
  const cast = {
    ana: telegram.user("Ana"),
    maya: slack.user("Maya"),
    omar: slack.user("Omar"),
    billing: slack.channel("billing"),
    onCall: slack.channel("on-call"),
  };
  const env = {
    PARTYLINE_CONFIG: fileURLToPath(new URL("partyline.yaml", import.meta.url)),
    BILLING_CHANNEL: cast.billing.channel,
    ON_CALL_CHANNEL: cast.onCall.channel,
    BILLING_LEAD: cast.maya.id,
    ENGINEER: cast.omar.id,
  };
  return { ...cast, env };
}

const call = (name: string, input: object, text?: string) => ({ text, calls: [{ name, input }] });

/** What the three agents' model does, going by the last thing that it was shown. */
export const script: Script = ({ last }) => {
  const saw = (words: string) => last.text.includes(words);
  if (saw("has resolved your handoff"))
    return "Sorry, Ana: the fault was ours, and it is fixed. 49 euros are on their way back to you.";
  if (saw("handed the conversation back"))
    return call("resolve_handoff", {
      outcome: "49 euros refunded. The fault was ours and is fixed.",
    });
  if (saw("on-call answered"))
    return call("handoff", { to: "engineer", reason: "Can you confirm that INC-7 is fixed?" });
  if (saw("INC-7")) return "Yes: INC-7, payment retries. An engineer has yet to confirm the fix.";
  if (saw("asks you this")) return call("list_incidents", {});
  if (saw("Refunded 49"))
    return call(
      "ask_agent",
      { agent: "on-call", question: "Did we double-charge today?" },
      "Refunded.",
    );
  if (saw('"charges"'))
    return call("refund", { order: "1042", amount: 49 }, "Order 1042 has two charges of 49 euros.");
  if (saw("with this brief")) return call("find_order", { order: "1042" });
  if (saw(COMPLAINT))
    return call(
      "handoff",
      { to: "billing-desk", reason: "Order 1042 was charged twice." },
      "Let me get billing.",
    );
  return "Hello! I am one agent, behind **every** chat that you use.";
};
