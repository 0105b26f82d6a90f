// Which of a game's meta keys deserve a menu or a column.

/** @import { Server, Summary, ValueCount } from "../client/musterlist.js" */
import { metaValue } from "../common/format.js";

const FAMILIAR = ["map", "mode", "location"];

/**
 * The keys, most telling first: the familiar ones, then those whose values cover the most servers.
 * @param {Summary | undefined} summary
 * @returns {[string, ValueCount[]][]}
 */
export function facets(summary) {
  const rank = (/** @type {string} */ key) => FAMILIAR.indexOf(key) + 1 || FAMILIAR.length + 1;
  const cover = (/** @type {ValueCount[]} */ values) => values.reduce((n, v) => n + v.servers, 0);
  return Object.entries(summary?.meta ?? {})
    .filter(([key, values]) => key && key !== "host" && values.length > 0)
    .sort(([a, ours], [b, theirs]) => rank(a) - rank(b) || cover(theirs) - cover(ours));
}

/**
 * The keys for columns. The summary leaves out rare values, which is all that a short list has.
 * @param {Summary | undefined} summary
 * @param {Server[]} servers
 */
export function columnKeys(summary, servers) {
  const summarized = facets(summary).map(([key]) => key);
  const isUsed = (/** @type {string} */ key) =>
    summarized.includes(key) || servers.some((server) => metaValue(server, key));
  return [...new Set([...FAMILIAR.filter(isUsed), ...summarized])];
}
