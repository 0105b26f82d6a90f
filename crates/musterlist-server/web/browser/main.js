// The public server browser: the URL says what to show, and nothing is fetched on a timer.

/** @import { Screen } from "./results.js" */
import { Service } from "../client/musterlist.js";
import { button } from "../common/controls.js";
import { openDialog } from "../common/dialog.js";
import { byId, fill, h } from "../common/dom.js";
import { clockTime, counted } from "../common/format.js";
import { syncDetails } from "./details.js";
import { Favourites } from "./favourites.js";
import { mountFilters } from "./filters.js";
import { List } from "./list.js";
import { isMissing, notices, results } from "./results.js";
import { isByLatency, readView, toQuery, writeView } from "./view.js";

const app = location.pathname.split("/").at(-1) ?? "";
const list = new List(new Service(new URL("..", location.href)), app);
const favourites = new Favourites(app);

/** @type {Screen} */
const screen = {
  view: readView(location.search),
  list,
  favourites,
  go(change, how = "push") {
    const page = "server" in change ? screen.view.page : 1;
    const search = writeView({ ...screen.view, page, ...change });
    if (search === location.search) return;
    history[`${how}State`](null, "", location.pathname + search);
    if (change.page) scrollTo(0, 0);
    follow();
  },
  refresh() {
    if (isByLatency(screen.view) && !Object.keys(list.latencies ?? {}).length) {
      list.latencies = undefined;
    }
    load(true);
  },
  toggleFavourite(id) {
    if (favourites.toggle(id)) return render();
    const text = "Remove one first. The Favourites view can forget those that are offline.";
    openDialog("There is no room for more favourites", h("p", { class: "muted" }, text));
  },
};

const updateFilters = mountFilters(byId("filters"), screen.go);
const updated = h("small", { class: "from-tablet" });
byId("refresh").append(updated, button("Refresh", screen.refresh, { icon: "refresh" }));
addEventListener("popstate", follow);
load(false);

/** Shows what the URL now says. */
function follow() {
  const listed = () => writeView({ ...screen.view, server: "" });
  const before = listed();
  screen.view = readView(location.search);
  if (listed() === before) syncDetails(screen);
  else load(false);
}

/** @param {boolean} fresh */
async function load(fresh) {
  const loaded = list.load(toQuery(screen.view, favourites.ids(), list.latencies ?? {}), fresh);
  render();
  if (!(await loaded)) return;
  const { page, error } = list;
  if (page && !error && page.servers.length === 0 && screen.view.page > 1) {
    return screen.go({ page: Math.ceil(page.totalServers / page.limit) }, "replace");
  }
  render();
  syncDetails(screen);
  byId("spoken").textContent =
    page && !error ? `${counted(page.totalServers, "server")} found` : "";
  if (isByLatency(screen.view) && list.locations && !list.latencies && !list.isMeasuring) {
    const measured = list.measure();
    updateFilters(screen.view, list);
    await measured;
    load(false);
  }
}

function render() {
  const { summary, page, error } = list;
  document.body.classList.toggle("missing", isMissing(list));
  if (summary) {
    const totals = `${counted(summary.servers, "server")} · ${counted(summary.players, "player")}`;
    byId("totals").textContent = totals;
  }
  if (page) updated.textContent = `Updated ${clockTime(list.currentAt)}`;
  const hadFocus = document.activeElement !== document.body;
  updateFilters(screen.view, list);
  fill(byId("notices"), notices(screen));
  const card = byId("list");
  card.ariaBusy = String(list.isLoading);
  card.classList.toggle("stale", Boolean(error));
  fill(card, results(screen));
  // A button that did away with itself, such as Clear, leaves the keyboard at the results.
  if (hadFocus && document.activeElement === document.body) card.focus({ preventScroll: true });
}
