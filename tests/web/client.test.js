// The JavaScript client against the real service.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import * as source from "../../crates/musterlist-server/web/client/musterlist.js";
import { installPackedClient } from "./support/package.js";
import { fleet, ROOT, startService } from "./support/service.js";
import { startProxy, startSite } from "./support/sites.js";

const { MusterlistError, Query, Service, measureLatency } = source;
const running = await startService();
after(running.stop);
const service = new Service(running.url);
const project = installPackedClient();
const ids = ({ servers }) => servers.map(({ serverId }) => serverId);

// The heartbeats are sent as they are written, since parsing would round their numbers.
const casesText = readFileSync(
  join(ROOT, "crates/musterlist-server/tests/list-queries.json"),
  "utf8",
);
const { locations, cases } = JSON.parse(casesText);
for (const id of locations) await running.admin("PUT", `/locations/${id}`);
const recorded = await running.app(casesText.match(/^\{"serverId".*\}/gm));

/** The same query, made with the builder wherever that can say it. */
function rebuilt(Query, text) {
  let query = new Query();
  for (const [name, value] of new URLSearchParams(text)) {
    const [, key, operator = "eq"] = /^meta\.(\w+)(?:\[(\w+)\])?$/.exec(name) ?? [];
    if (key) query = query.where(key, operator, operator === "in" ? value.split(",") : value);
    else if (/^latency\./.test(name) && /^\d+$/.test(value)) {
      query = query.latencies({ [name.slice("latency.".length)]: Number(value) });
    } else if (name === "maxLatencyMs") query = query.maxLatency(Number(value));
    else if (name === "ids") query = query.ids(value.split(","));
    else if (name in query) query = query[name](value);
    else query = new Query(`${query}&${name}=${value}`);
  }
  return query;
}

writeFileSync(join(project, "reexport.js"), 'export * from "musterlist";');
const packed = await import(pathToFileURL(join(project, "reexport.js")));
for (const [origin, { Query, Service }] of Object.entries({ source, packed })) {
  test(`the ${origin} client gets every recorded answer`, async () => {
    assert.ok(cases.length > 40);
    for (const { query: text, ...expected } of cases) {
      for (const query of [new Query(text), rebuilt(Query, text)]) {
        const page = await new Service(running.url).page(recorded.id, query);
        const { totalServers, limit, offset } = page;
        assert.deepEqual(
          { serverIds: ids(page), totalServers, limit, offset },
          expected,
          `${query}`,
        );
      }
    }
  });
}

test("a private game is found by its code alone, and the newer filters reach the service", async () => {
  const app = await running.app([
    { serverId: "sao", name: "São Bento", players: 14 },
    { serverId: "six", ip: "2001:db8::7", maxPlayers: 0, unlimited: true },
  ]);
  const { token } = await running.admin("POST", `/apps/${app.id}/tokens`, { tags: ["official"] });
  await running.tryBeat(token, { serverId: "ours", locked: true });
  const { joinCode } = await app.beat({ serverId: "private", visibility: "unlisted" });
  const found = async (query) => ids(await service.page(app.id, query));
  assert.deepEqual(await found(new Query().q(" bento sao ")), ["sao"]);
  assert.deepEqual(await found(new Query().tag("official")), ["ours"]);
  assert.deepEqual(await found(new Query().family(6)), ["six"]);
  assert.deepEqual(await found(new Query().minFreeSlots(3)), ["six"]);

  const typed = ` ${joinCode.toLowerCase().replace("-", " ")}`;
  assert.equal((await service.serverByCode(app.id, typed)).serverId, "private");
  assert.equal((await service.server(app.id, "sao")).name, "São Bento");
  for (const key of ["private", "", ".."]) {
    await assert.rejects(service.server(app.id, key), { kind: "not-found" });
    await assert.rejects(service.serverByCode(app.id, key), { kind: "not-found" });
  }
  assert.equal(await service.whoami(), "127.0.0.1");
  const badSecret = service.request("DELETE", "/v1/servers/sao", { token, secret: "short" });
  await assert.rejects(badSecret, { kind: "invalid", message: /Server-Secret/ });
});

test("the package has the workspace's version, no dependencies, and types that catch mistakes", () => {
  const manifest = JSON.parse(readFileSync(join(project, "node_modules/musterlist/package.json")));
  assert.ok(
    readFileSync(join(ROOT, "Cargo.toml"), "utf8").includes(`\nversion = "${manifest.version}"`),
  );
  const installed = readdirSync(join(project, "node_modules")).filter((name) => name[0] !== ".");
  assert.deepEqual(installed, ["musterlist"]);
  const program = `import { MusterlistError, Query, Service, type Server } from "musterlist";
    const page = await new Service("https://list.example.com").page("a", new Query().sort("-meta.x"));
    export const servers: Server[] = page.servers;
    const summary = await new Service("https://list.example.com").summary("a");
    export const ages: (number | undefined)[] = [page.staleSeconds, summary.staleSeconds];
    // @ts-expect-error
    export const age: number = page.staleSeconds;
    export const wait = (error: MusterlistError): number | undefined => error.retryAfter;
    // @ts-expect-error
    new Query().where("wave", "between", 1);
    // @ts-expect-error
    new Query().sort("ping");`;
  writeFileSync(join(project, "use.ts"), program);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "use.ts"];
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), flags, { cwd: project, stdio: "inherit" });
});

test("a 64-bit id keeps its digits, and nothing else changes", async () => {
  const meta = String.raw`{"id":76561198000000001,"ids":[-9007199254740993,9007199254740991],
    "text":"\":12345678901234567890 \\","ratio":0.12345678901234567,"big":1.5e300}`;
  const app = await running.app([
    `{"name":"a","ip":"203.0.113.1","port":1,"players":0,"maxPlayers":0,"meta":${meta}}`,
  ]);
  const { servers } = await service.page(app.id, new Query().where("id", "eq", 76561198000000001n));
  assert.deepEqual(servers[0].meta, {
    id: "76561198000000001",
    ids: ["-9007199254740993", 9007199254740991],
    text: '":12345678901234567890 \\',
    ratio: 0.12345678901234566,
    big: 1.5e300,
  });
});

test("a query says what it was told, whatever the text", async () => {
  const app = await running.app([{ name: "a&b=c #+%", meta: { "odd[ne]": "x&y" } }, { port: 2 }]);
  const found = async (query) => (await service.page(app.id, query)).totalServers;
  const base = new Query();
  assert.equal(await found(base.search("&b=c #+%")), 1);
  assert.equal(await found(base.where("odd[ne]", "eq", "x&y")), 1);
  assert.equal(await found(base.ids([])), 0);
  assert.equal(await found(base.ids(["", " "])), 0);
  assert.equal(await found(base), 2);
  assert.throws(() => base.where("map", "in", ["a,b"]), RangeError);
  assert.throws(() => new Service("list.example.com:8080"), /must start with https/);
});

test("a crawl visits each server once while the list changes", async () => {
  const servers = fleet(1100);
  const app = await running.app(servers);
  const seen = [];
  for await (const { serverId } of service.crawl(app.id, new Query().sort("name").offset(9))) {
    if (seen.push(serverId) === 10) await app.delist("s0003");
  }
  assert.deepEqual(seen, ids({ servers }));
});

test("the rate limit is a typed error, which a crawl waits out", async (t) => {
  const limited = await startService({ rateLimit: 30 });
  t.after(limited.stop);
  const [app, client] = [await limited.app(fleet(2)), new Service(limited.url)];
  let refusal;
  while (!refusal) await client.page(app.id).catch((error) => (refusal = error));
  assert.ok(refusal instanceof MusterlistError && refusal.retryAfter >= 1);
  assert.deepEqual([refusal.kind, refusal.status], ["rate-limited", 429]);
  assert.equal((await client.crawl(app.id).next()).value.serverId, "s0000");
});

test("an answer from an old copy has its age, and a current one has none", async (t) => {
  const site = await startSite((_, response) => response.end('{"error":false,"staleSeconds":200}'));
  t.after(site.stop);
  for (const call of ["page", "summary"]) {
    assert.equal((await new Service(site.url)[call]("a")).staleSeconds, 200);
    assert.equal((await service[call](recorded.id)).staleSeconds, undefined);
  }
});

test("every other failure has its kind", async (t) => {
  const silent = await startSite(() => {});
  const portal = await startSite((_, response) => response.end("<h1>Hotel Wi-Fi</h1>"));
  const gone = await startService();
  const proxy = await startProxy(gone.url, "/list");
  for (const site of [silent, portal, proxy]) t.after(site.stop);
  await gone.stop();
  const tooMany = new Query().ids(ids({ servers: fleet(101) }));
  await assert.rejects(service.page("dscp_unknown"), { kind: "not-found", status: 404 });
  await assert.rejects(service.page(recorded.id, tooMany), { kind: "invalid", message: /100/ });
  await assert.rejects(service.request("GET", "/admin/v1/apps"), { kind: "unauthorized" });
  await assert.rejects(new Service(gone.url).locations(), { kind: "unreachable" });
  await assert.rejects(new Service(proxy.url).locations(), { kind: "unavailable", status: 502 });
  await assert.rejects(new Service(portal.url).locations(), { kind: "bad-answer" });
  await assert.rejects(new Service(silent.url, { timeoutMs: 50 }).locations(), { kind: "timeout" });
  const signal = AbortSignal.abort();
  await assert.rejects(service.locations({ signal }), { name: "AbortError" });
});

test("sixteen locations behind one slow uplink measure as one does alone", async () => {
  // At 256 kbit/s a handshake takes about 40 ms to leave, and a ping 3 ms, one after the other.
  let freeAt = 0;
  const transmit = (ms, arrived) => {
    freeAt = Math.max(freeAt, performance.now()) + ms;
    setTimeout(arrived, freeAt - performance.now());
  };
  class WebSocket {
    constructor() {
      transmit(40, () => this.onopen());
    }
    send() {
      transmit(3, () => this.onmessage({ data: "pong" }));
    }
    close() {
      transmit(3, () => {});
    }
  }
  const all = Array.from({ length: 16 }, (_, n) => ({ id: `l${n}`, pingUrl: "ws://beacon.test" }));
  const { l0: alone } = await measureLatency(all.slice(0, 1), { WebSocket });
  const together = Object.values(await measureLatency(all, { WebSocket }));
  assert.equal(together.length, 16);
  assert.ok(Math.max(...together) <= alone + 10, `${alone} alone, but ${together}`);
});

test("latency is measured on a real beacon, and what fails is left out", async (t) => {
  const site = await startSite((_, response) => response.writeHead(404).end());
  t.after(site.stop);
  const latencies = await measureLatency([
    { id: "here", pingUrl: `${running.url.replace("http", "ws")}/ws/` },
    { id: "not-a-beacon", pingUrl: site.url.replace("http", "ws") },
    { id: "not-a-url", pingUrl: "ws://[" },
    { id: "none", pingUrl: null },
  ]);
  assert.deepEqual(Object.keys(latencies), ["here"]);
  assert.ok(Number.isInteger(latencies.here) && latencies.here >= 1);
});

test("latency is the median of five after a warm-up", async (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const trips = [900, 50, 10.2, 700, 30.6, 20];
  class WebSocket {
    constructor() {
      queueMicrotask(() => this.onopen());
    }
    send() {
      now += trips.shift();
      queueMicrotask(() => this.onmessage({ data: "pong" }));
    }
    close() {}
  }
  assert.deepEqual(await measureLatency([{ id: "a", pingUrl: "ws://a" }], { WebSocket }), {
    a: 31,
  });
  assert.deepEqual(trips, []);
});
