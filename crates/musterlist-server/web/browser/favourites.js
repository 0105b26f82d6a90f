// The player's favourites in one app. They are kept by id, so a server that moves is found again.

import { recall, remember } from "../common/storage.js";

// One request names at most 100 ids, in a query of at most 8 KiB that has other things to say too.
const MOST = 100;
const MOST_BYTES = 6000;

export class Favourites {
  #key;
  /** @type {string | undefined} Stands in for storage where that is denied. */
  #unsaved;

  /** @param {string} app */
  constructor(app) {
    this.#key = `favourites.${app}`;
  }

  /** Read each time, since another tab may have changed them. */
  ids() {
    return (this.#unsaved ?? recall("localStorage", this.#key)).split(",").filter(Boolean);
  }

  /** Adds `id` or takes it away. False if there is no room for it. @param {string} id */
  toggle(id) {
    const ids = this.ids();
    return this.keep(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  }

  /** @param {string[]} ids */
  keep(ids) {
    const text = ids.join(",");
    if (ids.length > MOST || encodeURIComponent(text).length > MOST_BYTES) return false;
    this.#unsaved = remember("localStorage", this.#key, text) ? undefined : text;
    return true;
  }
}
