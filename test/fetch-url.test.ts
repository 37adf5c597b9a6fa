import { connect } from "node:net";
import { gzipSync } from "node:zlib";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { openNetwork } from "../src/net/network.ts";
import { testClock } from "../src/testing/clock.ts";
import { until } from "../src/testing/until.ts";
import { fetchUrlTool, isPublicAddress } from "../src/tools/fetch-url.ts";
import { pdfOf } from "./fixtures/pdf.ts";
import { serve, toolContext } from "./fixtures/tool-bench.ts";

// Every name and URL here leads to the test's own server, so a broken guard reaches nothing else.

beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  return () => vi.unstubAllEnvs();
});

async function site(handler, options = {}) {
  const requests = [];
  const { port } = await serve((request, response) => {
    requests.push(request);
    handler(request, response, port);
  });
  const network = await openNetwork();
  onTestFinished(network.close);
  const clock = testClock();
  const resolve = vi.fn(async () => ["127.0.0.1"]);
  const tool = fetchUrlTool({ network, clock, resolve, allows: () => true, ...options });
  const origin = `http://site.test:${port}`;
  const fetch = (path = "/") => tool.run({ url: new URL(path, origin).href }, toolContext());
  return { fetch, requests, port, origin, clock, resolve };
}

const page =
  (body, type = "text/html", headers = {}) =>
  (_, response) =>
    response.writeHead(200, { "content-type": type, ...headers }).end(body);

test("a page comes as readable text, from the address that was checked", async () => {
  const html = `<html><head><style>p{}</style><script>spy()</script></head><body><nav>Menu</nav>
    <h1>Opening hours</h1><p>Fish &amp; chips, <a href="../more">more</a></p>
    <table><tr><th>Day<th>Time<tr><td>Monday<td>9</table></body></html>`;
  const { fetch, requests, origin, port, resolve } = await site(page(html));
  const text = await fetch("/a/b?q=1");
  expect(text).toContain(`Opening hours\n\nFish & chips, more [${origin}/more]`);
  expect(text).toMatch(/Day \| Time \|\s+Monday \| 9/);
  expect(text).not.toMatch(/spy|Menu|p\{/);
  expect(requests[0]).toMatchObject({ url: "/a/b?q=1", headers: { host: `site.test:${port}` } });
  expect(resolve).toHaveBeenCalledOnce();
});

test.each([
  ["JSON", page('{"a":"<b>"}', "application/json"), '{"a":"<b>"}'],
  ["Latin-1", page(Buffer.from("Grüße", "latin1"), "text/plain; charset=ISO-8859-1"), "Grüße"],
  ["a charset in the page", page(Buffer.from('<meta charset="latin1">Grüße', "latin1")), "Grüße"],
  ["JSON lines", page("{}\n{}", "application/jsonlines"), "{}\n{}"],
  ["a feed", page("<feed/>", "application/atom+xml; charset=utf-8"), "<feed/>"],
  ["XHTML", page("<p>Open &amp; shut</p>", "application/xhtml+xml"), "Open & shut"],
  ["a page named like a PDF", page("<p>Moved</p>", 'text/html; name="a.pdf"'), "Moved"],
  ["gzip", page(gzipSync("packed"), "text/plain", { "content-encoding": "gzip" }), "packed"],
  ["a PDF", page(pdfOf(["Price list"]), "application/pdf"), "Price list"],
])("%s is read", async (_, handler, text) => {
  expect(await (await site(handler)).fetch()).toContain(text);
});

test.each([
  [page("x", "image/png"), "not a page of text"],
  [page("PK", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"), "not a page"],
  [page("not packed", "text/plain", { "content-encoding": "gzip" }), "could not be fetched"],
  [(_, response) => response.writeHead(404).end(), "status 404"],
  [(_, response) => response.destroy(), "could not be fetched"],
  [(_, response) => response.writeHead(302, { location: "/again" }).end(), "more than 5 times"],
])("a failure says what happened (%#)", async (handler, words) => {
  await expect((await site(handler)).fetch()).rejects.toMatchObject({
    code: "fetch_failed",
    message: expect.stringContaining(words),
  });
});

test("the default rule refuses loopback by name and however it is written", async () => {
  const { fetch, requests, port } = await site(page("secret"), { allows: undefined });
  for (const host of ["site.test", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
    await expect(fetch(`http://${host}:${port}/`)).rejects.toMatchObject({ code: "url_refused" });
  }
  expect(requests).toEqual([]);
});

test("each redirect, and each of a name's addresses, is checked", async () => {
  const inside = "::ffff:127.0.0.1";
  const { fetch, requests } = await site(
    (request, response, port) =>
      response.writeHead(302, { location: `${request.url.slice(1)}:${port}/secret` }).end(),
    {
      resolve: async (host) => (host === "site.test" ? ["127.0.0.1"] : ["127.0.0.1", inside]),
      allows: (address) => address !== inside,
    },
  );
  for (const target of ["http://inside.test", "ftp://site.test", "http://me:pw@site.test"]) {
    await expect(fetch(`/${target}`)).rejects.toMatchObject({ code: "url_refused" });
  }
  expect(requests.map(({ url }) => url)).not.toContain("/secret");
  expect(requests).toHaveLength(3);
});

test("the rule allows only public addresses", async () => {
  const closed = `0.0.0.0 10.1.2.3 100.64.0.1 127.8.8.8 169.254.1.1 172.16.0.1 192.168.1.1 192.0.0.1
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1
    2001::1 2001:db8::1 2002:a00:1:: fc00::1 fe80::1 fec0::1 ff02::1 nonsense`;
  for (const address of closed.split(/\s+/))
    expect(await isPublicAddress(address), address).toBe(false);
  for (const address of ["93.184.216.34", "172.32.0.1", "2606:2800::1", "::ffff:93.184.216.34"]) {
    expect(await isPublicAddress(address), address).toBe(true);
  }
});

test("a page is not cut inside a character", async () => {
  const { fetch } = await site(page(`a${"😀".repeat(150_000)}`, "text/plain"));
  expect(await fetch()).toMatch(/😀\n\n\[Cut here/u);
});

test("an endless page and a gzip bomb are cut", async () => {
  const endless = await site((_, response) => {
    const more = () => response.write("word ".repeat(20_000));
    response.on("drain", more);
    more();
  });
  const bomb = await site(
    page(gzipSync(Buffer.alloc(30e6, "a")), "text/plain", { "content-encoding": "gzip" }),
  );
  for (const text of [await endless.fetch(), await bomb.fetch()]) {
    expect(text.length).toBeLessThan(201_000);
    expect(text).toMatch(/Cut here/);
  }
});

test.each([
  ["stalls", (_, response) => response.write("a")],
  ["is built to keep the parser busy", page("<div>".repeat(1e6))],
])("a page that %s ends at the deadline", async (_, handler) => {
  const { fetch, clock, requests } = await site(handler);
  const fetching = fetch();
  await until(
    () => requests[0]?.socket.bytesWritten > 0 && requests[0].socket.writableLength === 0,
  );
  clock.advance(30_000);
  await expect(fetching).rejects.toThrow("over 30 seconds");
});

test("a proxy is asked for the checked address, not the name", async () => {
  const asked = [];
  const proxy = await serve(() => {});
  vi.stubEnv("HTTP_PROXY", `http://127.0.0.1:${proxy.port}`);
  const { fetch, port } = await site(page("through", "text/plain"));
  proxy.server.on("connect", (request, socket) => {
    asked.push(request.url);
    const upstream = connect(port, "127.0.0.1").on("error", () => {});
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
  });
  expect(await fetch()).toContain("through");
  expect(asked).toEqual([`127.0.0.1:${port}`]);
});
