// Other web servers on loopback: a game's own site, and a proxy.

import { once } from "node:events";
import { createServer, request } from "node:http";

export async function startSite(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    server,
    url: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  };
}

/** Mounts the service at `target` under `prefix`, and answers 502 while it is down. */
export async function startProxy(target, prefix) {
  const site = await startSite((incoming, outgoing) => {
    if (!incoming.url.startsWith(`${prefix}/`)) return outgoing.writeHead(404).end();
    const { method, headers } = incoming;
    const relay = request(target + incoming.url.slice(prefix.length), { method, headers });
    relay.on("response", (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    relay.on("error", () => outgoing.writeHead(502).end("<h1>Bad Gateway</h1>"));
    incoming.pipe(relay);
  });
  return { ...site, url: site.url + prefix };
}
