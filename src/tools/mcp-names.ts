import { hash } from "node:crypto";

/** What every provider takes as a tool's name. */
export const TOOL_NAME = /^[A-Za-z_][\w-]{0,63}$/;

interface Offer {
  server: string;
  name: string;
}

/**
 * Names the tools of MCP servers. A tool keeps its own name unless that is `reserved` or another
 * server offers it too, or the config has `mentioned` it as `server_tool`. A name stays for as
 * long as its tool is listed, so that a later tool cannot take over its rules and approvals.
 */
export function toolNamer(reserved: Set<string>, mentioned: Set<string>) {
  let given = new Map<string, string>();
  const keyOf = ({ server, name }: Offer) => `${server} ${name}`;

  return <T extends Offer>(offers: T[]): Map<string, T> => {
    const taken = new Set([...reserved, ...given.values()]);
    const wanted = new Map<string, number>();
    for (const { name } of offers) wanted.set(valid(name), (wanted.get(valid(name)) ?? 0) + 1);

    function choose(offer: Offer) {
      const own = valid(offer.name);
      const prefixed = valid(`${offer.server}_${offer.name}`);
      if (wanted.get(own) === 1 && !taken.has(own) && !mentioned.has(prefixed)) return own;
      return taken.has(prefixed) ? withHash(prefixed, keyOf(offer)) : prefixed;
    }

    const named = new Map<string, T>();
    for (const offer of offers) {
      const name = given.get(keyOf(offer)) ?? choose(offer);
      taken.add(name);
      named.set(name, offer);
    }
    given = new Map([...named].map(([name, offer]) => [keyOf(offer), name]));
    return named;
  };
}

function valid(name: string): string {
  const plain = name.replace(/[^\w-]/g, "_").replace(/^(?![A-Za-z_])/, "_");
  return TOOL_NAME.test(plain) ? plain : withHash(plain, name);
}

/** Makes a name short enough, and unique by a hash of its source. */
function withHash(name: string, source: string): string {
  return `${name.slice(0, 55)}_${hash("sha256", source).slice(0, 8)}`;
}
