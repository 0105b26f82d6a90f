// What the service has told this page, and the requests that ask for more.

/** @import { Latencies, Location, Page, Service, Summary } from "../client/musterlist.js" */
import { measureLatency, Query } from "../client/musterlist.js";

export class List {
  /** @type {Page | undefined} The last one that came, which stays when a later request fails. */
  page;
  /** When `page` was last known to be current, which is before it came if it is an old copy. */
  currentAt = new Date();
  /** @type {unknown} Why the latest request failed. */
  error;
  /** @type {Summary | undefined} */
  summary;
  /** @type {Location[] | undefined} */
  locations;
  /** @type {Latencies | undefined} */
  latencies;
  isMeasuring = false;
  /** @type {AbortController | undefined} */
  #request;
  #service;
  #app;

  /** @param {Service} service @param {string} app */
  constructor(service, app) {
    this.#service = service;
    this.#app = app;
  }

  get isLoading() {
    return this.#request !== undefined;
  }

  get canMeasure() {
    return this.locations?.some(({ pingUrl }) => pingUrl) ?? false;
  }

  /** A location's name. @param {string} id */
  place(id) {
    return this.locations?.find((location) => location.id === id)?.name ?? id;
  }

  /** @param {unknown} location A server's `meta.location`. */
  latency(location) {
    const { latencies = {} } = this;
    const isMeasured = typeof location === "string" && Object.hasOwn(latencies, location);
    return isMeasured ? latencies[location] : undefined;
  }

  /**
   * Fetches a page, and whatever else is missing. False if a later call has taken over.
   * @param {Query} query
   * @param {boolean} fresh Whether the player asked for a refresh.
   */
  async load(query, fresh) {
    this.#request?.abort();
    this.#request = new AbortController();
    const { signal } = this.#request;
    const options = { signal, fresh };
    const [page, summary, locations] = await Promise.allSettled([
      this.#service.page(this.#app, query, options),
      (!fresh && this.summary) || this.#service.summary(this.#app, options),
      this.locations ?? this.#service.locations(options),
    ]);
    if (signal.aborted) return false;
    this.#request = undefined;
    // The rows are of use without their menus, and the next load asks for those again.
    if (summary.status === "fulfilled") this.summary = summary.value;
    if (locations.status === "fulfilled") this.locations = locations.value;
    if (page.status === "fulfilled") {
      this.page = page.value;
      this.currentAt = new Date(Date.now() - 1000 * (page.value.staleSeconds ?? 0));
    }
    this.error = page.status === "rejected" ? page.reason : undefined;
    return true;
  }

  async measure() {
    this.isMeasuring = true;
    this.latencies = await measureLatency(this.locations ?? []);
    this.isMeasuring = false;
  }

  /** One server, from the page or else the service, if it is listed. @param {string} id */
  async find(id) {
    const isIt = (/** @type {{ serverId: string }} */ { serverId }) => serverId === id;
    const shown = this.page?.servers.find(isIt);
    if (shown || id.includes(",")) return shown;
    return (await this.#service.page(this.#app, new Query().ids([id]))).servers.find(isIt);
  }
}
