import { fileURLToPath } from "node:url";
import { type Script, startTestHub } from "partyline/testing";
import { expect, it, onTestFinished } from "vitest";

const config = fileURLToPath(new URL("partyline.yaml", import.meta.url));

/** The model asks for the room, and then repeats what the tool said. */
const script: Script = ({ results }) =>
  results.at(-1) ?? { calls: [{ name: "book_room", input: { room: "Attic" } }] };

it.each(["slack", "discord", "telegram"] as const)(
  "books a room on %s once the person confirms it",
  async (platform) => {
    const { chat, model, sees, stop } = await startTestHub({ config, platform, script });
    onTestFinished(stop);
    const ann = chat.user("Ann");

    const { place } = chat.say(ann, chat.channel("office"), "The attic, please", { mention: true });
    const card = await sees(place, "book_room");
    expect(card.buttons).toEqual(["Approve", "Deny"]);
    expect(model.requests[0]?.prompt).toContain("You book meeting rooms.");

    chat.click(ann, card, "Approve");
    await sees(place, "Attic is booked for Ann.");
  },
);
