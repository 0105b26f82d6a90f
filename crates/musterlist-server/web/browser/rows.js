// The table of servers.

/** @import { Server } from "../client/musterlist.js" */
/** @import { Column } from "../common/table.js" */
/** @import { Screen } from "./results.js" */
import { button, copyButton } from "../common/controls.js";
import { h, isolated } from "../common/dom.js";
import { capitalized, joinAddress, metaText, metaValue } from "../common/format.js";
import { occupancy, serverTitle } from "../common/server.js";
import { table } from "../common/table.js";
import { columnKeys } from "./facets.js";

/** @param {Server[]} servers @param {Screen} screen */
export function serverTable(servers, screen) {
  const { view, list, go } = screen;
  const keys = columnKeys(list.summary, servers);
  const shown = keys.filter((key) => key !== "location").slice(0, 2);
  const favourites = screen.favourites.ids();

  /** @type {(Column<Server> | false)[]} */
  const columns = [
    {
      label: "Favourite",
      look: "actions star",
      cell: ({ serverId, name }) =>
        button("Favourite", () => screen.toggleFavourite(serverId), {
          icon: "star",
          look: "bare",
          "aria-label": `Favourite ${name}`,
          "aria-pressed": favourites.includes(serverId),
          "data-key": `favourite ${serverId}`,
        }),
    },
    {
      label: "Name",
      look: "name",
      sort: "name",
      cell: (server) =>
        serverTitle(server, subtitle(server, shown, screen), () => go({ server: server.serverId })),
    },
    { label: "Players", look: "players", sort: "-players", cell: occupancy },
    ...shown.map(metaColumn),
    keys.includes("location") && {
      label: "Location",
      look: "place from-tablet",
      sort: list.canMeasure ? "latency" : "meta.location",
      cell: (server) => whereabouts(server, screen) ?? absent(),
    },
    Boolean(list.summary?.versions.length) && {
      label: "Version",
      look: "version from-desktop",
      cell: ({ version }) => (version ? isolated(version) : absent()),
    },
    {
      label: "Copy address",
      look: "actions single from-tablet",
      cell: (server) =>
        copyButton("Copy address", joinAddress(server), {
          look: "bare",
          "aria-label": `Copy address of ${server.name}`,
          "data-key": `copy ${server.serverId}`,
        }),
    },
  ];
  const present = columns.filter((column) => column !== false);
  return table("Servers", present, servers, { sort: view.sort, onSort: (sort) => go({ sort }) });
}

/**
 * @param {string} key
 * @param {number} position
 * @returns {Column<Server>}
 */
function metaColumn(key, position) {
  return {
    label: capitalized(key),
    look: position === 0 ? "meta from-tablet" : "meta from-desktop",
    sort: `meta.${key}`,
    cell: (server) => metaCell(server, key) ?? absent(),
  };
}

/** @param {Server} server @param {string} key */
function metaCell(server, key) {
  const value = metaValue(server, key) ?? "";
  return value === "" ? undefined : isolated(metaText(value));
}

/**
 * The address or, on a phone, what the columns that do not fit would say.
 * @param {Server} server @param {string[]} keys @param {Screen} screen
 */
function subtitle(server, keys, screen) {
  const [trip, parts] = [ping(server, screen), keys.flatMap((key) => metaCell(server, key) ?? [])];
  if (!trip && parts.length === 0) return joinAddress(server);
  const brief = parts.flatMap((part, position) => [position > 0 && " · ", part]);
  return [
    h("span", { class: "from-tablet" }, joinAddress(server)),
    h("span", { class: "phone-only" }, trip, trip && " ", brief),
  ];
}

/** A server's location, with its round trip once measured. @param {Server} server @param {Screen} screen */
export function whereabouts(server, screen) {
  const id = metaValue(server, "location");
  if (typeof id !== "string") return undefined;
  return h("span", { class: "whereabouts" }, isolated(screen.list.place(id)), ping(server, screen));
}

/** @param {Server} server @param {Screen} screen */
function ping(server, { list }) {
  const ms = list.latency(metaValue(server, "location"));
  if (ms === undefined) return undefined;
  return h("span", { class: `badge ${ms < 60 ? "good" : ms < 150 ? "" : "warn"}` }, `${ms} ms`);
}

function absent() {
  return h("span", { class: "muted", "aria-hidden": true }, "–");
}
