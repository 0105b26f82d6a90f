// The list in each of its states, and the notices above it.

/** @import { Favourites } from "./favourites.js" */
/** @import { Navigate } from "./filters.js" */
/** @import { List } from "./list.js" */
/** @import { View } from "./view.js" */
import { MusterlistError } from "../client/musterlist.js";
import { button, pager } from "../common/controls.js";
import { counted, timeAgo } from "../common/format.js";
import { blank, failure, loading, notice, staleNotice } from "../common/states.js";
import { serverTable } from "./rows.js";
import { isByLatency, isFiltered, NO_FILTERS } from "./view.js";

/**
 * All that the page knows and can do.
 * @typedef {object} Screen
 * @property {View} view
 * @property {List} list
 * @property {Favourites} favourites
 * @property {Navigate} go
 * @property {() => unknown} refresh
 * @property {(id: string) => void} toggleFavourite
 */

/** Whether the app is unknown or disabled, which the service does not tell apart. @param {List} list */
export function isMissing({ error }) {
  return error instanceof MusterlistError && error.kind === "not-found";
}

/** @param {Screen} screen */
export function results(screen) {
  const { list, go, refresh } = screen;
  if (isMissing(list)) {
    const text = "Check the link, or ask the game's makers for the current one.";
    return blank("search", "There is no server list here", text);
  }
  if (list.page?.servers.length) {
    const { servers, offset, limit: size, totalServers: total } = list.page;
    return [serverTable(servers, screen), pager({ offset, size, total }, (page) => go({ page }))];
  }
  if (list.isLoading) return loading("Loading servers");
  return list.error ? failure(list.error, refresh) : nothing(screen);
}

/** @param {Screen} screen */
function nothing({ view, favourites, go }) {
  const showAll = button("Show all servers", () => go({ ...NO_FILTERS, favourites: false }));
  if (view.favourites && favourites.ids().length === 0) {
    return blank("star", "No favourites yet", "Star a server, and it is kept here.", showAll);
  }
  if (isFiltered(view)) {
    const clear = button("Clear filters", () => go(NO_FILTERS));
    return blank("search", "No servers match", "Try another search, or fewer filters.", clear);
  }
  if (view.favourites) {
    const text = "They come back here when they are online again.";
    return blank("star", "Your favourites are offline", text, showAll);
  }
  return blank(
    "server",
    "No servers are online",
    "Nobody is hosting right now. Refresh to look again.",
  );
}

/** @param {Screen} screen */
export function notices(screen) {
  const { view, list, refresh } = screen;
  if (list.error) {
    const hasRows = !isMissing(list) && Boolean(list.page?.servers.length);
    return [hasRows && staleNotice(list.error, list.currentAt, refresh)];
  }
  const isUnmeasured = list.latencies && Object.keys(list.latencies).length === 0;
  return [
    list.page?.staleSeconds !== undefined &&
      notice(
        "clock",
        `This list may be out of date: it was last updated ${timeAgo(list.currentAt)}.`,
      ),
    isByLatency(view) &&
      isUnmeasured &&
      notice("pin", "No location could be measured, so the busiest servers come first."),
    view.favourites && !isFiltered(view) && !list.isLoading && offlineFavourites(screen),
  ];
}

/** @param {Screen} screen */
function offlineFavourites({ list, favourites, refresh }) {
  const online = new Set(list.page?.servers.map(({ serverId }) => serverId));
  const offline = favourites.ids().filter((id) => !online.has(id));
  const forget = () => {
    favourites.keep(favourites.ids().filter((id) => !offline.includes(id)));
    refresh();
  };
  const words = `${counted(offline.length, "favourite")} ${offline.length > 1 ? "are" : "is"} offline.`;
  return offline.length > 0 && notice("star", words, button("Forget offline favourites", forget));
}
