// The client beside a bare fetch and json() of the same URLs, taking turns.

import { Query, Service } from "../../crates/musterlist-server/web/client/musterlist.js";

export async function timeClient({ url }, app, size) {
  const service = new Service(url);
  const query = new Query().hasSlots().sort("name");
  const page = () => service.page(app.id, query);
  const crawl = async () => {
    let count = 0;
    for await (const _ of service.crawl(app.id)) count += 1;
    if (count !== size) throw new Error(`the crawl found ${count} of ${size} servers`);
  };
  return [
    { call: "one page", ...(await compare(page, 1000)) },
    { call: "crawl", ...(await compare(crawl, size > 1000 ? 7 : 1000)) },
  ];
}

async function compare(call, rounds) {
  const urls = await requestsOf(call);
  const bare = async () => {
    for (const url of urls) await (await fetch(url)).json();
  };
  const times = [[], []];
  const cpu = [0, 0];
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? [0, 1] : [1, 0]) {
      const [used, start] = [process.cpuUsage(), performance.now()];
      await [call, bare][side]();
      times[side].push(performance.now() - start);
      const { user, system } = process.cpuUsage(used);
      cpu[side] += user + system;
    }
  }
  const [ours, theirs] = times.map((list) => Math.min(...list));
  const short = (value) => Number(value.toPrecision(3));
  return {
    requests: urls.length,
    "best ms": short(ours),
    "fetch's best ms": short(theirs),
    ratio: short(ours / theirs),
    "CPU ratio": short(cpu[0] / cpu[1]),
  };
}

async function requestsOf(call) {
  const [urls, original] = [[], fetch];
  globalThis.fetch = (url, init) => urls.push(url) && original(url, init);
  await call();
  globalThis.fetch = original;
  return urls;
}
