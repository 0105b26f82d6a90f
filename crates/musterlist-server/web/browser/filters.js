// The search box, switches and menus above the list.

/** @import { ValueCount } from "../client/musterlist.js" */
/** @import { List } from "./list.js" */
/** @import { View } from "./view.js" */
import { button, searchBox } from "../common/controls.js";
import { defused, fill, h } from "../common/dom.js";
import { capitalized, number } from "../common/format.js";
import { facets } from "./facets.js";
import { DEFAULT_SORT, isFiltered, NO_FILTERS } from "./view.js";

const MOST_MENUS = 8;
const BY_TEXT = new Intl.Collator(undefined, { numeric: true });

/** @typedef {(change: Partial<View>, how?: "push" | "replace") => void} Navigate */

/**
 * Builds the controls in `parent`, and returns what brings them up to date.
 * @param {HTMLElement} parent
 * @param {Navigate} go
 */
export function mountFilters(parent, go) {
  const search = searchBox((text) => go({ search: text }, "replace"));
  const switches = h("div", { class: "row switches" });
  const menus = h("div", { class: "row menus", id: "menus" });
  const unfold = button("Filters", () => setUnfolded(unfold.ariaExpanded !== "true"), {
    icon: "filter",
    look: "unfold",
    "aria-controls": "menus",
  });
  const setUnfolded = (/** @type {boolean} */ unfolded) => {
    unfold.ariaExpanded = String(unfolded);
    menus.classList.toggle("unfolded", unfolded);
  };
  setUnfolded(false);
  parent.append(h("div", { class: "row" }, search.element, unfold, switches), menus);

  let searched = "";
  return (/** @type {View} */ view, /** @type {List} */ list) => {
    // Only a change from elsewhere, such as Back, may overwrite what is being typed.
    if (![searched, search.input.value].includes(view.search)) search.input.value = view.search;
    searched = view.search;
    unfold.classList.toggle("chosen", Boolean(view.version || view.meta.size));
    fill(switches, toggles(view, list, go));
    fill(
      menus,
      allMenus(view, list, go),
      isFiltered(view) && button("Clear", () => go(NO_FILTERS), { icon: "close", look: "quiet" }),
    );
  };
}

/** @param {View} view @param {List} list @param {Navigate} go */
function toggles({ hasSlots, favourites, sort }, list, go) {
  const isNearest = sort === "latency";
  /** @type {(label: string, icon: "slots" | "star" | "pin", on: boolean, to: Partial<View>) => HTMLElement} */
  const toggle = (label, icon, on, to) =>
    button(label, () => go(to), { icon, "aria-pressed": on, "data-key": icon });
  const nearest = list.isMeasuring ? "Measuring…" : "Nearest first";
  return [
    toggle("Free slots", "slots", hasSlots, { hasSlots: !hasSlots }),
    toggle("Favourites", "star", favourites, { favourites: !favourites }),
    (isNearest || list.canMeasure) &&
      toggle(nearest, "pin", isNearest, { sort: isNearest ? DEFAULT_SORT : "latency" }),
  ];
}

/** @param {View} view @param {List} list @param {Navigate} go */
function allMenus(view, list, go) {
  const known = new Map(facets(list.summary));
  const offered = [...known].filter(([, values]) => values.length > 1).slice(0, MOST_MENUS);
  const keys = new Set([...offered.map(([key]) => key), ...view.meta.keys()]);
  const metaMenus = [...keys].map((key) => {
    const choose = (/** @type {string} */ value) => {
      const meta = new Map(view.meta).set(key, value);
      if (!value) meta.delete(key);
      go({ meta });
    };
    const describe = key === "location" ? (/** @type {string} */ id) => list.place(id) : String;
    return menu(`meta.${key}`, known.get(key) ?? [], view.meta.get(key) ?? "", choose, describe);
  });
  const versions = list.summary?.versions ?? [];
  return [
    ...metaMenus,
    (versions.length > 0 || view.version) &&
      menu("version", versions, view.version, (version) => go({ version }), String),
  ];
}

/**
 * @param {string} parameter
 * @param {ValueCount[]} values
 * @param {string} chosen
 * @param {(value: string) => void} choose
 * @param {(value: string) => string} describe
 */
function menu(parameter, values, chosen, choose, describe) {
  const name = defused(parameter.replace(/^meta\./, ""));
  const options = values
    .filter(({ value }) => value)
    .map(({ value, servers }) => ({
      value,
      text: describe(value),
      count: ` (${number(servers)})`,
    }));
  if (chosen && !options.some(({ value }) => value === chosen)) {
    options.push({ value: chosen, text: describe(chosen), count: "" });
  }
  options.sort((a, b) => BY_TEXT.compare(a.text, b.text));
  /** @type {HTMLSelectElement} */
  const select = h(
    "select",
    {
      "aria-label": capitalized(name),
      "data-key": parameter,
      onchange: () => choose(select.value),
    },
    h("option", { value: "" }, "Any"),
    // An option holds no elements, so characters isolate its text.
    options.map(({ value, text, count }) =>
      h("option", { value, selected: value === chosen }, `\u2068${defused(text)}\u2069${count}`),
    ),
  );
  const label = h("bdi", { "aria-hidden": true }, capitalized(name));
  return h("label", { class: chosen ? "menu chosen" : "menu" }, label, select);
}
