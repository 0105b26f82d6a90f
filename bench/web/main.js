// Times the pages and the JavaScript client. Run it with scripts/bench-web.

import { cpus, loadavg } from "node:os";
import { launch } from "../../tests/web/support/browser.js";
import { startService } from "../../tests/web/support/service.js";
import { timeClient } from "./client.js";
import { listFleet } from "./fleet.js";
import { timePages } from "./pages.js";

const [service, browser] = await Promise.all([startService(), launch()]);
const [pages, calls] = [[], []];
for (const size of [100, 100_000]) {
  const app = await listFleet(service, size);
  pages.push(...(await timePages(browser, service, app)).map((row) => ({ size, ...row })));
  calls.push(...(await timeClient(service, app, size)).map((row) => ({ size, ...row })));
}
console.log(`${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0]}`);
console.log(`Chromium ${browser.version()}, Node ${process.version}`);
console.table(pages);
console.table(calls);
await Promise.all([browser.close(), service.stop()]);
