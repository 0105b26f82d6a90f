// What the player is looking at, which lives in the URL under the list API's own names.

/** @import { Latencies, Sort } from "../client/musterlist.js" */
import { Query } from "../client/musterlist.js";

/**
 * @typedef {object} View
 * @property {string} search
 * @property {boolean} hasSlots
 * @property {boolean} favourites
 * @property {string} version
 * @property {Map<string, string>} meta The value that each key must have.
 * @property {Sort} sort
 * @property {number} page From 1.
 * @property {string} server The id of the server whose details are open.
 */

export const DEFAULT_SORT = "-players";

/** @type {Partial<View>} */
export const NO_FILTERS = { search: "", hasSlots: false, version: "", meta: new Map() };

/**
 * @param {string} search A URL's query.
 * @returns {View}
 */
export function readView(search) {
  const parameters = new URLSearchParams(search);
  const text = (/** @type {string} */ name) => parameters.get(name) ?? "";
  const meta = [...parameters].filter(([name, value]) => /^meta\../s.test(name) && value);
  return {
    search: text("search"),
    hasSlots: text("hasSlots").toLowerCase() === "true",
    favourites: text("favourites").toLowerCase() === "true",
    version: text("version"),
    meta: new Map(meta.map(([name, value]) => [name.slice("meta.".length), value])),
    sort: /** @type {Sort} */ (text("sort") || DEFAULT_SORT),
    page: /^[1-9]\d{0,6}$/.test(text("page")) ? Number(text("page")) : 1,
    server: text("server"),
  };
}

/** A URL's query, with `?` unless it is empty. @param {View} view */
export function writeView({ meta, sort, page, ...plain }) {
  const entries = Object.entries({
    ...plain,
    ...Object.fromEntries([...meta].map(([key, value]) => [`meta.${key}`, value])),
    sort: sort !== DEFAULT_SORT && sort,
    page: page > 1 && page,
  });
  const set = entries.filter(([, value]) => value).map(([name, value]) => [name, `${value}`]);
  return set.length > 0 ? `?${new URLSearchParams(set)}` : "";
}

/** @param {View} view */
export function isFiltered({ search, hasSlots, version, meta }) {
  return Boolean(search || hasSlots || version || meta.size);
}

/** @param {View} view */
export function isByLatency({ sort }) {
  return sort === "latency" || sort === "-latency";
}

/**
 * @param {View} view
 * @param {string[]} favourites
 * @param {Latencies} latencies
 */
export function toQuery(view, favourites, latencies) {
  // All favourites fit one page, which shows which of them are offline.
  const size = view.favourites ? 100 : 50;
  let query = new Query().q(view.search).version(view.version).sort(view.sort);
  if (view.hasSlots) query = query.hasSlots();
  if (view.favourites) query = query.ids(favourites);
  if (isByLatency(view)) query = query.latencies(latencies);
  for (const [key, value] of view.meta) query = query.where(key, "eq", value);
  return query.limit(size).offset((view.page - 1) * size);
}
