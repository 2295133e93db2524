// What the console's server knows, kept up to date.

import { STATES, empty, fullName } from "./dom.js";

const RETRY_MS = 2000;
/** The server answers well within this, news or not. */
const DEADLINE_MS = 45000;
/** Events are written a moment after the status that they are about. */
const AFTERMATH_MS = 2000;
/** For what the fleet does not show, such as a template with no binding. */
const RECHECK_MS = 10000;

/** @typedef {Row & {order: string, text: string}} Workload */

export const fleet = {
  /** @type {Map<string, Member>} */ clusters: new Map(),
  /** @type {Map<string, Workload>} */ rows: new Map(),
  /** The place that each cluster has in the rows' cells. @type {Map<string, number>} */ places: new Map(),
  /** @type {Sources | undefined} */ sources: undefined,
  /** Why the console's own server does not answer. */ lost: "",
};

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} question @param {Record<string, string>} query
 * @returns {Promise<unknown>}
 */
async function ask(question, query = {}) {
  const response = await fetch(`api/${question}?${new URLSearchParams(query).toString()}`, { signal: AbortSignal.timeout(DEADLINE_MS) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

/** @template T @param {Map<string, T>} map @param {string} name @param {T | null} value */
function put(map, name, value) {
  if (value) map.set(name, value);
  else map.delete(name);
}

/** @param {Delta} delta */
function take(delta) {
  if (delta.whole) {
    fleet.clusters.clear();
    fleet.rows.clear();
  }
  for (const [name, cluster] of Object.entries(delta.clusters)) put(fleet.clusters, name, cluster);
  for (const [name, row] of Object.entries(delta.rows)) {
    const text = row ? `${fullName(row.template)} ${row.template.kind}`.toLowerCase() : "";
    put(fleet.rows, name, row && { ...row, text, order: `${String(STATES.indexOf(row.state))}${row.notices ? "0" : "1"}${text}` });
  }
  fleet.places = new Map(delta.columns.map((name, place) => [name, place]));
  fleet.sources = delta.sources;
}

/** Follows the fleet for as long as the page is open. @param {() => void} changed */
export async function follow(changed) {
  for (let version = 0; ; ) {
    try {
      const delta = /** @type {Delta} */ (await ask("fleet", { since: String(version) }));
      take(delta);
      [version, fleet.lost] = [delta.version, ""];
    } catch (error) {
      version = 0;
      fleet.lost = error instanceof Refusal ? error.message : "`towline ui` does not answer. Start it again, and open the address that it prints.";
    }
    // An error in drawing must not end this loop.
    queueMicrotask(changed);
    if (fleet.lost) await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

/** Why what is shown may be out of date. Empty if it is not. */
export function outage() {
  const { sources, lost } = fleet;
  const watches = sources ? [sources.clusters, sources.bindings, sources.clusterBindings] : [];
  const broken = sources?.silent ?? watches.find(({ state }) => state === "Lost")?.message;
  return lost || (broken ? `Cannot read the hub: ${broken}. Trying again.` : "");
}

/** Why the rows may not be all that is placed. Empty if they are. */
export function blindSpot() {
  const { sources } = fleet;
  if (!sources || [sources.bindings, sources.clusterBindings].some(({ state }) => state === "Loading" || state === "Lost")) return "The bindings are not all read, so the rest is unknown.";
  if (sources.bindings.state === "Forbidden") return "You may not list these bindings, so the rest is unknown.";
  if (sources.namespace) return `The console reads only the namespace ${sources.namespace}, so the rest is unknown.`;
  return sources.clusterBindings.state === "Forbidden" ? "You may not list ClusterResourceBindings, so what has no namespace is unknown." : "";
}

/** @param {Row} row @param {string} cluster */
export function stateOn(row, cluster) {
  const place = fleet.places.get(cluster) ?? -1;
  return row.cells.find(([first, count]) => place >= first && place < first + count)?.[2];
}

/**
 * One page's own question, which is asked again whenever the fleet suggests a new answer.
 * @template T
 */
export class Inquiry {
  /** @type {T | undefined} */ answer;
  /** What to show instead. @type {HTMLElement | undefined} */ failure;
  isForbidden = false;
  /** @type {string | undefined} */ #sign;
  #asking = false;
  #again = false;
  #timer = 0;

  /** @param {string} question @param {Record<string, string>} query @param {HTMLElement} page @param {() => void} draw */
  constructor(question, query, page, draw) {
    this.request = () => /** @type {Promise<T>} */ (ask(question, query));
    this.page = page;
    this.draw = draw;
  }

  /** @param {unknown} facts what the answer depends on */
  renew(facts) {
    const sign = JSON.stringify([facts, fleet.sources, fleet.lost, document.hidden]);
    if (sign === this.#sign) return;
    this.#sign = sign;
    void this.#run(AFTERMATH_MS);
  }

  /** @param {number} pause until the next time */
  async #run(pause) {
    if (this.#asking) this.#again = true;
    // If the user comes back to the page, `renew` starts again.
    if (!this.page.isConnected) this.#sign = undefined;
    if (this.#asking || !this.page.isConnected) return;
    clearTimeout(this.#timer);
    [this.#asking, this.#again] = [true, false];
    // A tab in the background asks nothing of the hub.
    if (!document.hidden || !this.answer) await this.#fetch();
    this.#asking = false;
    const again = this.#again;
    this.#timer = setTimeout(() => void this.#run(again ? AFTERMATH_MS : RECHECK_MS), again ? 0 : pause);
    this.draw();
  }

  async #fetch() {
    try {
      [this.answer, this.failure, this.isForbidden] = [await this.request(), undefined, false];
    } catch (error) {
      const status = error instanceof Refusal ? error.status : 0;
      this.isForbidden = status === 403;
      const title = { 403: "You may not see this", 404: "Not found" }[status];
      // What was last known stays in sight only under the banner that says it may be out of date.
      if (title || !outage()) this.answer = undefined;
      this.failure = empty(title ?? "Cannot read the hub", error instanceof Refusal ? error.message : "The console's server does not answer.");
    }
  }
}

/**
 * A question that is asked once, when the user wants it.
 * @template T
 */
export class Lookup {
  /** @type {T | undefined} */ answer;
  /** When the answer came. @type {string | undefined} */ time;
  failure = "";
  isLoading = true;

  /**
   * @param {string} question @param {Record<string, string>} query @param {() => void} draw
   * @param {Lookup<T>} [earlier] if it asked the same, its answer stays in sight meanwhile
   */
  constructor(question, query, draw, earlier) {
    this.query = query;
    if (JSON.stringify(earlier?.query) === JSON.stringify(query)) this.answer = earlier?.answer;
    void this.#fetch(question).then(draw);
  }

  /** @param {string} question */
  async #fetch(question) {
    try {
      this.answer = /** @type {T} */ (await ask(question, this.query));
      this.time = new Date().toISOString();
    } catch (error) {
      this.answer = undefined;
      if (!(error instanceof Refusal)) this.failure = "The console's server does not answer.";
      else this.failure = `${error.status === 403 ? "You may not see this" : "This cannot be read"}: ${error.message}`;
    }
    this.isLoading = false;
  }
}
