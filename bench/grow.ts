import Database from "better-sqlite3";

/** The tables that grow with use, and in each the columns that name something. */
const GROWING: Record<string, string[]> = {
  identities: ["id", "person"],
  channels: ["id", "platform_id", "dm_with"],
  presence: ["channel", "identity"],
  usage: ["identity", "channel"],
  conversations: ["id", "channel"],
  events: ["conversation", "run"],
  inbox: ["key", "conversation", "identity"],
  runs: ["id", "conversation", "identity"],
  outbox: ["id", "conversation", "run", "lane"],
};

/**
 * Copies what a hub has stored, under new ids, until there are so many messages. It takes seconds
 * where talking would take many minutes.
 */
export function grow(file: string, messages: number): void {
  const db = new Database(file);
  db.pragma("journal_mode = OFF");
  db.pragma("synchronous = OFF");
  db.pragma("cache_size = -200000");
  const seeds = db.prepare("SELECT count(*) FROM events WHERE type = 'agent.message.created'");
  const copies = Math.ceil(messages / Number(seeds.pluck().get()));

  // The index for recall is not copied, and must not be built in the middle of a measurement.
  db.exec("UPDATE conversations SET indexed_to = version");
  const inserts = Object.entries(GROWING).map(([table, ids]) => {
    db.exec(`CREATE TEMP TABLE seed_${table} AS SELECT * FROM ${table}`);
    const columns = db
      .prepare<[string], string>("SELECT name FROM pragma_table_info(?) WHERE name <> 'position'")
      .pluck()
      .all(table);
    const values = columns.map((name) => (ids.includes(name) ? `:copy || ${name}` : name));
    return db.prepare(`INSERT INTO ${table} (${columns}) SELECT ${values} FROM seed_${table}`);
  });
  db.transaction(() => {
    for (let copy = 1; copy < copies; copy++) {
      for (const insert of inserts) insert.run({ copy: `${copy}-` });
    }
  })();
  db.pragma("journal_mode = WAL");
  db.close();
}
