// The players' page, in Chromium, against the real service.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { joinAddress } from "../../crates/musterlist-server/web/common/format.js";
import {
  becomes,
  checkAccessibility,
  clipboard,
  launch,
  names,
  PHONE,
  press,
  see,
  visit,
} from "./support/browser.js";
import { HOSTILE, LINK, MARKUP } from "./support/hostile.js";
import { DEMO_APP, fleet, startService } from "./support/service.js";
import { startProxy } from "./support/sites.js";

const [service, browser] = await Promise.all([startService(), launch()]);
after(() => Promise.all([service.stop(), browser.close()]));
const large = await service.app(fleet(120));
const first = (page) => async () => (await names(page))[0];
const search = (page) => new URL(page.url()).search;

test("filters, order and page are in the URL, through a reload and Back", async (t) => {
  const page = await visit(t, browser, large.page);
  await see(page, "120 servers · 7,140 players");
  await see(page, "119/100");
  await press(page, "Next page");
  await becomes(first(page), "Server 0069");
  await see(page, "51–100 of 120");
  await press(page, "Free slots");
  await becomes(first(page), "Server 0099");
  await page.getByRole("combobox", { name: "Map" }).selectOption("airport");
  await page.getByRole("combobox", { name: "Version" }).selectOption("1.3");
  await press(page, "Name");
  const expected = ["Server 0000", "Server 0030", "Server 0060", "Server 0090"];
  await becomes(() => names(page), expected);
  await press(page, "Name");
  await becomes(() => names(page), expected.toReversed());
  assert.equal(search(page), "?hasSlots=true&version=1.3&meta.map=airport&sort=-name");
  await page.reload();
  await becomes(() => names(page), expected.toReversed());
  await page.goBack();
  await becomes(() => names(page), expected);
  await page.getByRole("searchbox").fill("SERVER 006");
  await becomes(() => names(page), ["Server 0060"]);
  await page.getByRole("searchbox").fill("nothing");
  await see(page, "No servers match");
  await press(page, "Clear filters");
  await see(page, "1–50 of 120");
  assert.equal(await page.getByRole("searchbox").inputValue(), "");
  await page.goto(`${large.page}?page=99`);
  await see(page, "101–120 of 120");
});

test("nearest first goes by real measurements", async (t) => {
  const demo = await startService({ flags: ["--demo"] });
  t.after(demo.stop);
  const page = await visit(t, browser, `${demo.url}/apps/${DEMO_APP}`);
  await press(page, "Nearest first");
  await see(page, /^\d+ ms$/);
  await page.locator("#list[aria-busy=false]").waitFor();
  const rows = await page.locator("td.place .badge").allTextContents();
  const trips = rows.map((text) => Number.parseInt(text, 10));
  assert.equal(trips.length, 50);
  assert.deepEqual(
    trips,
    trips.toSorted((a, b) => a - b),
  );
  // The demo's beacons hold their answers back for 12 to 170 ms.
  assert.ok(trips[0] >= 12 && trips.at(-1) >= 170, `${trips}`);
  await page.getByRole("searchbox").fill("Night Owls");
  await see(page, "1–4 of 4");
  await checkAccessibility(page);
});

test("it asks again only when the player does, and then past the cache", async (t) => {
  const app = await service.app();
  const page = await visit(t, browser, service.url);
  await page.clock.install();
  await page.goto(app.page);
  await see(page, "No servers are online");
  await app.beat({ name: "Latecomer" });
  const asked = [];
  page.on("request", (request) => request.url().includes("/servers") && asked.push(request));
  await page.clock.runFor("30:00");
  await press(page, "Refresh");
  await see(page, "Latecomer");
  assert.equal(asked.length, 1);
});

test("a favourite is found again by its id when it moves", async (t) => {
  const app = await service.app(fleet(3));
  const page = await visit(t, browser, `${app.page}?favourites=true`);
  await see(page, "No favourites yet");
  await press(page, "Show all servers");
  await press(page, "Favourite Server 0001");
  await press(page, "Favourite Server 0002");
  await app.beat({ serverId: "s0001", name: "Moved", ip: "2001:db8::7", port: 9 });
  await app.delist("s0002");
  await page.goto(`${app.page}?favourites=true`);
  await becomes(() => names(page), ["Moved"]);
  await press(page, "Copy address of Moved");
  await becomes(() => clipboard(page), "[2001:db8::7]:9");
  await see(page, "1 favourite is offline");
  await press(page, "Forget offline favourites");
  await page.locator(".notice").waitFor({ state: "detached" });
});

test("copy address takes meta.host only when that is a host name", async (t) => {
  const address = (host) => joinAddress({ ip: "203.0.113.1", port: 7777, meta: { host } });
  assert.equal(address("Play.example.com:25565"), "Play.example.com:25565");
  assert.equal(address("xn--bcher-kva.example"), "xn--bcher-kva.example:7777");
  const others = [
    "",
    " a.example",
    "a.example;quit",
    "a.example\n",
    "a..b",
    "-a.b",
    "a.b-",
    "a.b:0",
    "a.b:65536",
  ];
  for (const host of [
    ...others,
    LINK,
    "10.0.0.1",
    "0x7f000001",
    "bücher.example",
    "a".repeat(64),
    5,
    ["a.b"],
  ]) {
    assert.equal(address(host), "203.0.113.1:7777", `${host}`);
  }
  const app = await service.app([{ meta: { host: "play.example.com" } }]);
  const page = await visit(t, browser, app.page);
  await press(page, "Copy address of A server");
  await becomes(() => clipboard(page), "play.example.com:7777");
});

test("copying works where plain HTTP has no clipboard API", async (t) => {
  const page = await visit(t, browser, `${large.page}?search=0007`);
  await page.evaluate(() => Object.defineProperty(navigator, "clipboard", { configurable: true }));
  await press(page, "Copy address of Server 0007");
  await page.evaluate(() => delete navigator.clipboard);
  assert.equal(await clipboard(page), "203.0.113.1:1007");
});

test("details open by keyboard and by link, and give the focus back", async (t) => {
  const page = await visit(t, browser, large.page);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  await page.getByRole("button", { name: "Name", exact: true }).press("Enter");
  await becomes(first(page), "Server 0000");
  assert.equal(await focused(), "Name");
  while ((await focused()) !== "Server 0000") await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await see(page.getByRole("dialog", { name: "Server 0000" }), "airport");
  assert.equal(search(page), "?server=s0000&sort=name");
  await checkAccessibility(page);
  await page.keyboard.press("Escape");
  await becomes(() => search(page), "?sort=name");
  assert.equal(await focused(), "Server 0000");
  await page.goto(`${large.page}?server=s0001`);
  await see(page.getByRole("dialog", { name: "Server 0001" }), "203.0.113.1:1001");
  await page.goto(`${large.page}?server=gone`);
  await see(page, "This server is offline");
});

test("what hosts write is text, and cannot reorder its neighbours", async (t) => {
  const page = await visit(t, browser, (await service.app(HOSTILE)).page);
  await becomes(() => names(page), [MARKUP, "שרת עברי", "W"]);
  for (const [name, text] of [
    [MARKUP, "\ufffd[2J\ufffd]0;title\ufffd"],
    ["שרת עברי", '{"nested":"</dd><a href=//x>"}'],
    ["W", "__proto__"],
  ]) {
    await press(page, name);
    await see(page.getByRole("dialog"), text);
    assert.equal(await page.locator("body a, body script, bdi *, option *, table img").count(), 0);
    assert.doesNotMatch(await page.locator("body").textContent(), /\u202e|(?!\n)\p{Cc}/u);
    await page.keyboard.press("Escape");
  }
  const holder = page.getByText("שרת עברי", { exact: true });
  assert.equal(
    await holder.evaluate((element) => getComputedStyle(element).unicodeBidi),
    "isolate",
  );
  await page.setViewportSize(PHONE.viewport);
  await checkAccessibility(page);
});

test("when the player is rate-limited, the rows stay, marked stale, with the reason", async (t) => {
  const limited = await startService({ rateLimit: 3 });
  t.after(limited.stop);
  const app = await limited.app(fleet(2));
  const page = await visit(t, browser, app.page);
  await see(page, "Server 0001");
  while ((await fetch(`${limited.url}/v1/apps/${app.id}/servers`)).ok);
  await press(page, "Refresh");
  await see(page.getByRole("alert"), /Too many requests.*may be out of date/);
  await see(page, /Try again in \d+ s/);
  assert.equal(await page.locator(".stale tbody tr").count(), 2);
  await checkAccessibility(page);
  await page.goto(`${app.page}?search=uncached`);
  await page.getByRole("heading", { name: "Too many requests" }).waitFor();
});

test("when the service is down, the rows stay, and it is never no servers", async (t) => {
  const doomed = await startService();
  const proxy = await startProxy(doomed.url, "/list");
  t.after(doomed.stop);
  t.after(proxy.stop);
  const [full, empty] = [await doomed.app(fleet(2)), await doomed.app()];
  const direct = await visit(t, browser, full.page);
  const proxied = await visit(t, browser, `${proxy.url}/apps/${full.id}`);
  const unlisted = await visit(t, browser, empty.page);
  await Promise.all([
    see(direct, "Server 0001"),
    see(proxied, "Server 0001"),
    see(unlisted, "No servers"),
  ]);
  await doomed.stop();
  for (const [page, reason, rows] of [
    [direct, "The service cannot be reached", 2],
    [proxied, "The service is unavailable", 2],
    [unlisted, "The service cannot be reached", 0],
  ]) {
    await press(page, "Refresh");
    await see(page, reason);
    assert.equal(await page.locator(".stale tbody tr").count(), rows);
    assert.equal(await page.getByText("No servers").count(), 0);
  }
  await checkAccessibility(unlisted);
});

test("an old copy of the list says its age, until a current one comes", async (t) => {
  const app = await service.app(fleet(2));
  const page = await visit(t, browser, app.page);
  await see(page, "Server 0001");
  let staleSeconds;
  await page.route("**/servers?*", async (route) => {
    const answer = await (await fetch(route.request().url())).json();
    await route.fulfill({ json: { ...answer, staleSeconds } });
  });
  for (const [seconds, age] of [
    [0, "less than a minute"],
    [200, "3 minutes"],
    [3600, "1 hour"],
    [200_000, "2 days"],
  ]) {
    staleSeconds = seconds;
    await press(page, "Refresh");
    await see(page, `This list may be out of date: it was last updated ${age} ago.`);
  }
  assert.deepEqual(await names(page), ["Server 0001", "Server 0000"]);
  await checkAccessibility(page);
  staleSeconds = undefined;
  await press(page, "Refresh");
  await page.locator(".notice").waitFor({ state: "detached" });
});

test("an unknown app and a disabled one look alike", async (t) => {
  const disabled = await service.app(fleet(1));
  await service.admin("PATCH", `/apps/${disabled.id}`, { disabled: true });
  const page = await visit(t, browser, service.url);
  const seen = [];
  for (const url of [disabled.page, `${service.url}/apps/dscp_unknown`]) {
    const response = await page.goto(url);
    await see(page, "There is no server list here");
    seen.push([response.status(), { ...response.headers(), date: "" }, await page.content()]);
  }
  assert.deepEqual(seen[0], seen[1]);
  await checkAccessibility(page);
});

test("on a phone it loads, fits, and unfolds its menus", async (t) => {
  const page = await visit(t, browser, service.url, PHONE);
  await checkAccessibility(page);
  const { promise: held, resolve } = deferred();
  await page.route("**/servers?*", (route) => held.then(() => route.continue()));
  await page.getByLabel("Your game's public id").fill(` ${large.id} `);
  await press(page, "Show its servers");
  await page.getByText("Loading servers").waitFor({ state: "attached" });
  resolve();
  await press(page, "Filters");
  await page.getByRole("combobox", { name: "Version" }).selectOption("1.3");
  await see(page, "1–12 of 12");
  await checkAccessibility(page);
});

function deferred() {
  let resolve;
  const promise = new Promise((given) => {
    resolve = given;
  });
  return { promise, resolve };
}
