// The time from the start of navigation until a page's rows are painted, with an empty cache.

import { ADMIN_TOKEN } from "../../tests/web/support/service.js";

const VISITS = 15;

export async function timePages(browser, service, app) {
  const urls = {
    "players' page": app.page,
    "console's servers": `${service.url}/admin#/apps/${app.id}/servers`,
  };
  const rows = [];
  for (const [page, url] of Object.entries(urls)) {
    const visits = [];
    while (visits.length < VISITS) visits.push(await firstVisit(browser, service, url));
    const times = visits.map(({ ms }) => Math.round(ms)).sort((a, b) => a - b);
    const [best, median, worst] = [times[0], times[VISITS >> 1], times.at(-1)];
    const before = visits[0].bytes;
    rows.push({
      page,
      "best ms": best,
      "median ms": median,
      "worst ms": worst,
      "bytes before data": before,
    });
  }
  return rows;
}

async function firstVisit(browser, service, url) {
  const context = await browser.newContext();
  const page = await context.newPage();
  await page.addInitScript(watchForRows, [`musterlist.admin-token.${service.url}`, ADMIN_TOKEN]);
  await page.goto(url, { waitUntil: "commit" });
  const visit = await page.evaluate(() => window.shown);
  await context.close();
  return visit;
}

/** Runs in the page, as an operator who has signed in. */
function watchForRows([key, token]) {
  sessionStorage.setItem(key, token);
  window.shown = new Promise((resolve) => {
    const report = () => {
      const own = performance.getEntries().filter(({ name }) => !name.includes("/v1/"));
      const bytes = own.reduce((sum, { transferSize = 0 }) => sum + transferSize, 0);
      resolve({ ms: performance.now(), bytes });
    };
    // A task queued from an animation frame runs once that frame has been painted.
    const check = () =>
      document.querySelector("tbody tr") && requestAnimationFrame(() => setTimeout(report));
    new MutationObserver(check).observe(document, { childList: true, subtree: true });
  });
}
