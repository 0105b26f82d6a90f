// Times the pages and the JavaScript client. Run it with scripts/bench-web.

import { cpus, loadavg } from "node:os";
import { launch } from "../../tests/web/support/browser.js";
import { startService } from "../../tests/web/support/service.js";
import { timeClient } from "./client.js";
import { listFleet } from "./fleet.js";
import { timePages } from "./pages.js";

const [service, browser] = await Promise.all([startService(), launch()]);
console.log(`${cpus().length} × ${cpus()[0].model}`);
console.log(`Chromium ${browser.version()}, Node ${process.version}`);
for (const size of [100_000, 100]) {
  const app = await listFleet(service, size);
  console.log(`\n${size} servers, at a load average of ${loadavg()[0]}`);
  console.table(await timePages(browser, service, app));
  console.table(await timeClient(service, app, size));
}
await Promise.all([browser.close(), service.stop()]);
