// A made-up fleet, listed by real heartbeats.

import { Agent, request } from "node:http";

const WORDS = ["Official", "Night", "Iron", "Überleben", "生存服务器", "Rookie", "Frontier"];
const MAPS = ["coastline", "dunes", "foundry", "harbor", "citadel", "canyon", "metro", "ruins"];
const MODES = ["conquest", "capture", "coop"];
const LOCATIONS = ["eu-ams", "us-nyc", "ap-sin", "sa-sao", "af-jnb"];

function heartbeat(n) {
  const pick = (list) => list[n % list.length];
  return {
    serverId: `server-${n}`,
    name: `${pick(WORDS)} ${pick(MODES)} #${n}`,
    ip: `2001:db8::${(n >> 16).toString(16)}:${(n & 0xffff).toString(16)}`,
    port: 7777,
    players: (n * 7919) % 65,
    maxPlayers: 64,
    version: pick(["1.4.2", "1.4.1"]),
    meta: { map: pick(MAPS), mode: pick(MODES), wave: n % 23, location: pick(LOCATIONS) },
  };
}

export async function listFleet(service, size) {
  for (const id of LOCATIONS) await service.admin("PUT", `/locations/${id}`);
  const app = await service.app();
  // Several times as fast as fetch.
  const agent = new Agent({ keepAlive: true });
  const options = { agent, method: "POST", headers: { authorization: `Bearer ${app.token}` } };
  const beat = (n) =>
    new Promise((resolve, reject) => {
      request(`${service.url}/v1/heartbeat`, options, (answer) =>
        answer.resume().on("end", resolve),
      )
        .on("error", reject)
        .end(JSON.stringify(heartbeat(n)));
    });
  let next = 0;
  const work = async () => {
    while (next < size) await beat(next++);
  };
  await Promise.all(Array.from({ length: 16 }, work));
  agent.destroy();
  const { listedServers } = await service.admin("GET", `/apps/${app.id}`);
  if (listedServers !== size) throw new Error(`${listedServers} of ${size} servers are listed`);
  return app;
}
