// Chromium, kept to loopback, and checks that hold for every page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { isDeepStrictEqual } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { ADMIN_TOKEN, eventually } from "./service.js";

export const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

export function launch() {
  const name = process.env.CHROMIUM ?? "chromium";
  const executablePath = execFileSync("sh", ["-c", 'command -v "$0"', name]).toString().trim();
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ];
  return chromium.launch({ executablePath, args });
}

/**
 * A page in a new profile. `test` fails if the page throws, breaks its security policy, asks
 * anything of another host or puts the admin token in a URL.
 */
export async function visit(test, browser, url, options = {}) {
  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await browser.newContext({ locale: "en-US", permissions, ...options });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const faults = [];
  const checkUrl = (to) => {
    if (new URL(to).hostname !== "127.0.0.1" || to.includes(ADMIN_TOKEN)) faults.push(to);
  };
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
  page.on("request", (request) => checkUrl(request.url()));
  page.on("websocket", (socket) => checkUrl(socket.url()));
  page.on("console", (message) => {
    const isExpected = options.mayBreakPolicy;
    if (!isExpected && /Content.Security.Policy|Trusted/i.test(message.text()))
      faults.push(message.text());
  });
  test.after(async () => {
    checkUrl(page.url());
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export async function signIn(page, token = ADMIN_TOKEN) {
  await page.getByLabel("Admin token").fill(token);
  await page.keyboard.press("Enter");
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();
export const see = (scope, text) =>
  scope.getByText(text).filter({ visible: true }).first().waitFor();
export const names = (page) => page.locator("tbody .title").allTextContents();
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

/** Waits until `read` gives `expected`. */
export async function becomes(read, expected) {
  const isThere = async () => isDeepStrictEqual(await read(), expected);
  await eventually("a value", isThere).catch(async () => assert.deepEqual(await read(), expected));
}

/** Fails on anything that axe finds, in light or dark, or if the page scrolls sideways. */
export async function checkAccessibility(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    // Colour is all that differs between the two.
    const runOnly = colorScheme === "dark" ? ["color-contrast"] : undefined;
    const options = { preload: false, resultTypes: ["violations"], runOnly };
    const { violations } = await page.evaluate((given) => window.axe.run(given), options);
    const found = violations.map(
      ({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`,
    );
    assert.deepEqual(found, [], `${colorScheme}, ${page.url()}`);
  }
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= page.viewportSize().width, `${page.url()} is ${width} px wide`);
}
