// The dialog for one server, which is open whenever the URL names one.

/** @import { Screen } from "./results.js" */
import { copyButton } from "../common/controls.js";
import { openDialog } from "../common/dialog.js";
import { focusKey, h, isolated } from "../common/dom.js";
import { joinAddress } from "../common/format.js";
import { serverFacts } from "../common/server.js";
import { explain } from "../common/states.js";
import { whereabouts } from "./rows.js";

/** @type {{ id: string, dialog?: HTMLDialogElement }} */
let current = { id: "" };

/** @param {Screen} screen */
export async function syncDetails(screen) {
  const id = screen.view.server;
  if (id === current.id) return;
  current.dialog?.close();
  /** @type {typeof current} */
  const ours = { id };
  current = ours;
  if (!id) return;
  const { title, content } = await describe(id, screen);
  if (current !== ours) return;
  const dialog = openDialog(title, content);
  ours.dialog = dialog;
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    if (current === ours) screen.go({ server: "" }, "replace");
    focusKey(`open ${id}`);
  });
}

/** @param {string} id @param {Screen} screen */
async function describe(id, screen) {
  const message = (/** @type {string} */ text) => h("p", { class: "muted" }, text);
  try {
    const server = await screen.list.find(id);
    if (!server) {
      return { title: "This server is offline", content: message("It is not in the list now.") };
    }
    const address = joinAddress(server);
    const copy = copyButton("Copy address", address, { look: "primary", autofocus: true });
    const content = [
      h("div", { class: "copyable" }, h("code", {}, address), copy),
      ...serverFacts(server, [["Location", whereabouts(server, screen)]]),
    ];
    return { title: isolated(server.name), content };
  } catch (error) {
    const { title, text } = explain(error);
    return { title, content: message(text) };
  }
}
