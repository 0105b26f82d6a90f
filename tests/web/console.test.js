// The operator's console, in Chromium, against the real service.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  becomes,
  checkAccessibility,
  clipboard,
  follow,
  launch,
  names,
  PHONE,
  press,
  see,
  signIn,
  visit,
} from "./support/browser.js";
import { HOSTILE, MARKUP } from "./support/hostile.js";
import { fleet, startService } from "./support/service.js";

const [service, browser] = await Promise.all([startService(), launch()]);
after(() => Promise.all([service.stop(), browser.close()]));

async function openConsole(t, path, options) {
  const page = await visit(t, browser, `${service.url}/admin#${path}`, options);
  await signIn(page);
  return page;
}

/** Fills in the open dialog and submits it. */
async function submit(page, label, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [name, text] of Object.entries(fields))
    await dialog.getByLabel(name, { exact: true }).fill(text);
  await press(dialog, label);
}

test("an app goes from creation to a listed server to a revoked token", async (t) => {
  const page = await visit(t, browser, `${service.url}/admin`);
  await signIn(page, "wrong");
  await see(page, "That is not this service's admin token");
  await checkAccessibility(page);
  await signIn(page);
  await see(page, "No apps yet");
  await press(page, "New app");
  await page.getByLabel("Verification").selectOption("none");
  await page.getByLabel("Players host their own servers").check();
  await submit(page, "Create app", { Name: "Skyfall" });
  await see(page.getByRole("alert"), "Verification must be udp-echo, enet, a2s or websocket");
  await checkAccessibility(page);
  await page.getByLabel("Players host their own servers").uncheck();
  await submit(page, "Create app");

  await press(page, "Copy the token");
  const token = await clipboard(page);
  assert.equal((await service.tryBeat(token, { name: "First", players: 3 })).status, 200);
  await press(page, "Copy the list URL");
  assert.equal((await (await fetch(await clipboard(page))).json()).servers[0].name, "First");
  await checkAccessibility(page);
  await follow(page, "Servers");
  await see(page.getByRole("row", { name: /First.*Listed.*3 of 16 players.*\d+ s ago/ }), "3/16");

  await follow(page, "Tokens");
  await page.getByRole("button", { name: /^Revoke tok_/ }).click();
  await submit(page, "Revoke token");
  await see(page, "Revoked");
  assert.equal((await service.tryBeat(token, {})).status, 403);
  assert.ok(!(await page.content()).includes(token));

  await page.reload();
  await see(page, "Revoked");
  await press(page, "Sign out");
  await page.reload();
  await see(page, "Sign in to the console");
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});

test("a hidden server is shown with why, and can be banned and let back", async (t) => {
  const app = await service.app([{ name: "Unreachable" }], { verification: "udp-echo" });
  const page = await openConsole(t, `/apps/${app.id}`);
  await see(page, "1 server is hidden");
  await follow(page, "See why");
  await see(page.getByRole("row", { name: /Unreachable.*Hidden/ }), /documentation/);
  await checkAccessibility(page);
  await press(page, "Listed");
  await see(page, "No servers are listed");
  await press(page, "All");
  await press(page, "Unreachable");
  await press(page, "Ban this address");
  await submit(page, "Ban", { "Reason (optional)": "<b>spam</b>" });
  await see(page, "No servers are live");
  assert.equal((await (await service.tryBeat(app.token, {})).json()).reason, "banned");
  await follow(page, "Bans");
  await see(page, "<b>spam</b>");
  await press(page, "Lift the ban on 203.0.113.1/32");
  await submit(page, "Lift ban");
  await see(page, "Nobody is banned");
  await app.beat({});
});

test("live servers are searched, sorted and paged, and what hosts write is text", async (t) => {
  const app = await service.app([...fleet(60), ...HOSTILE]);
  const page = await openConsole(t, `/apps/${app.id}/servers`);
  await press(page, "Next page");
  await see(page, "51–63 of 63");
  await press(page, "Name");
  await becomes(async () => (await names(page)).slice(0, 2), [MARKUP, "Server 0000"]);
  await page.getByRole("searchbox").fill("<img");
  await becomes(() => names(page), [MARKUP]);
  await press(page, MARKUP);
  await see(page, "\ufffd[2J\ufffd]0;title\ufffd");
  assert.equal(
    await page.locator("dialog :is(a, img, script), table :is(a, img), bdi *").count(),
    0,
  );
  await page.keyboard.press("Escape");
  await page.route("**/servers?*", (route) => route.abort());
  await press(page, "Refresh");
  await see(page, "may be out of date");
  assert.deepEqual(await names(page), [MARKUP]);
});

test("a location is added, given to a token, edited and removed", async (t) => {
  const app = await service.app();
  const page = await openConsole(t, "/locations");
  await press(page, "Add location");
  await submit(page, "Save location", { Id: "ams", "Ping URL": "http://ams.example.com" });
  await see(page, "must be a URL like wss://");
  await submit(page, "Save location", { "Ping URL": "wss://ams.example.com/ws/" });
  await press(page, "Edit ams");
  await submit(page, "Save location", { Name: "Amsterdam" });
  await see(page.getByRole("table"), "Amsterdam");
  await page.goto(`${service.url}/admin#/apps/${app.id}/tokens`);
  await press(page, "Issue token");
  await page.getByRole("combobox").selectOption("ams");
  await submit(page, "Issue");
  await press(page, "Copy the token");
  await service.tryBeat(await clipboard(page), {});
  const { servers } = await service.admin("GET", `/apps/${app.id}/servers`);
  assert.equal(servers[0].server.meta.location, "ams");
  await follow(page, "Locations");
  await press(page, "Remove ams");
  await submit(page, "Remove location");
  await see(page, "No locations yet");
});

test("settings are saved, and deleting takes the app's name", async (t) => {
  const app = await service.app([], { verification: "enet" });
  const page = await openConsole(t, `/apps/${app.id}/settings`);
  await page.getByLabel("Name").fill("Renamed");
  await page.getByLabel("Most servers").fill("25");
  await page.getByLabel("Players host their own servers").check();
  await press(page, "Save changes");
  await see(page, "Saved");
  await press(page, "Add limit");
  await submit(page, "Set limit", {
    "Address or network": "192.0.2.0/24",
    "Most servers per address": "16",
  });
  await see(page, "16 per address");
  const { name, maxServers, open, verification, networkCaps } = await service.admin(
    "GET",
    `/apps/${app.id}`,
  );
  assert.deepEqual(
    [name, maxServers, open, verification, networkCaps],
    ["Renamed", 25, true, "enet", { "192.0.2.0/24": 16 }],
  );
  await press(page, "Delete app");
  await submit(page, "Delete for good", { "Type its name to confirm": "Other" });
  await see(page, "That is not this app's name");
  await submit(page, "Delete for good", { "Type its name to confirm": "Renamed" });
  await page.getByRole("heading", { name: "Apps", exact: true }).waitFor();
  await page.goBack();
  await see(page, "There is no such app");
});

test("the chart shows the service's history, and a whole day is read by keyboard", async (t) => {
  const app = await service.app(fleet(4));
  const recorded = async () =>
    (await service.admin("GET", `/apps/${app.id}/history`)).at(-1)?.players;
  await becomes(recorded, 6);
  const page = await openConsole(t, `/apps/${app.id}`, { timezoneId: "UTC" });
  await see(page, "Peak 6 in the last hour");

  const day = Array.from({ length: 1440 }, (_, n) => ({
    at: 86_400 + 60 * n,
    servers: 1,
    players: n,
  }));
  await page.route("**/history", (route) => route.fulfill({ json: day.toSpliced(600, 60) }));
  await page.reload();
  await see(page, "Peak 1,439 in the last 24 hours");
  assert.equal(await page.locator(".players-chart .line").count(), 2, "an outage is a gap");
  await page.getByRole("slider", { name: "Players over time" }).press("ArrowLeft");
  await see(page, /1,438 at 11:58\sPM/);
});

test("every view fits a phone and passes axe", async (t) => {
  const app = await service.app(fleet(2), { name: "W".repeat(100) });
  await service.admin("POST", `/apps/${app.id}/bans`, {
    target: "2001:db8::/32",
    reason: "r".repeat(200),
  });
  await service.admin("PUT", "/locations/fra");
  const page = await openConsole(t, "/", PHONE);
  const tabs = ["Overview", "Servers", "Tokens", "Bans", "Settings"];
  const views = [
    ["/", "Apps"],
    ["/locations", "Locations"],
    ...tabs.map((tab) => [`/apps/${app.id}/${tab.toLowerCase()}`, tab]),
  ];
  for (const [path, title] of views) {
    await page.goto(`${service.url}/admin#${path}`);
    await becomes(async () => (await page.title()).split(" ")[0], title);
    await checkAccessibility(page);
  }
});
