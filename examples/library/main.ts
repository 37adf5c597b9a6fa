import { createClient, createHub, defineTool, loadConfig, textOf, z } from "partyline";

const daysUntil = defineTool({
  name: "days_until",
  description: "Counts the days from today to a date",
  input: z.object({ date: z.iso.date() }),
  effect: "read",
  run: ({ date }) => Math.ceil((Date.parse(date) - Date.now()) / 86_400_000),
});

// The model, the store and any platforms come from the environment, as for `partyline start`.
const config = await loadConfig({ env: process.env, cwd: process.cwd() });
const hub = await createHub({
  config: { ...config, agents: { planner: { tools: ["days_until"] } } },
  tools: [daysUntil],
});

const client = createClient(hub);
const conversation = await client.start("planner");
await client.send(conversation, process.argv[2] ?? "How many days until New Year?");
for await (const event of client.events(conversation)) {
  if (event.type === "agent.tool.started") console.log(`Calling ${event.tool}`);
  if (event.type === "agent.message.created" && event.message.role === "assistant") {
    if (!event.message.calls) console.log(textOf(event.message));
  }
  if (event.type === "agent.run.finished") break;
}
await hub.stop();
