// A workload's pods, Events and logs on each cluster. A member is asked only when the user presses a button.

import { badge, card, clusterLink, count, h, moment, note, table } from "./dom.js";
import { Lookup } from "./store.js";

/** @typedef {ReturnType<typeof import("./dom.js").pager>} Paged */
/** @typedef {{cluster: string, namespace: string, pod: string, container: string, previous: string}} LogQuery */

const FIRST_ROWS = 10;

/** @param {string} label @param {string} action @param {object} subject @param {string} [name] what a screen reader says */
function button(label, action, subject, name) {
  return h("button", { type: "button", "data-action": action, "data-subject": JSON.stringify(subject), "aria-label": name }, label);
}

/** @param {Lookup<unknown>} lookup */
function progress({ isLoading, failure, time }) {
  if (isLoading) return note("Loading…");
  return failure ? h("p.refusal", { "data-state": "Failed" }, failure) : note("As of ", moment(time));
}

/** @param {string} cluster @param {PodRow} pod */
function podRow(cluster, { namespace, name, state, status, node, created, containers }) {
  const logs = containers.map(({ name: container, restarts }) => {
    const query = { cluster, namespace, pod: name, container };
    return h("div.buttons", {},
      button(`Log of ${container}`, "log", { ...query, previous: "" }),
      restarts > 0 && button("Previous run", "log", { ...query, previous: "true" }, `Log of the previous run of ${container}`),
      restarts > 0 && h("span.muted", {}, `Restarts: ${count(restarts)}`));
  });
  return [h("span.name", {}, name), badge(state, status), h("span.muted", {}, node && `On ${node}. `, "Created ", moment(created)), logs];
}

/** @param {MemberEvent} event */
function eventRow({ time, warning, reason, message, object, count: times }) {
  return [moment(time), warning ? badge("Unhealthy", reason) : reason, [message, h("div.muted", {}, object, times > 1 && `, ${count(times)} times`)]];
}

/** @param {Lookup<LogAnswer>} lookup */
function logPanel(lookup) {
  const { query, answer } = lookup;
  const { cluster, pod, container, previous } = /** @type {LogQuery} */ (query);
  const line = (/** @type {LogAnswer["lines"][0]} */ { time, text, omitted }) => h("span", {},
    time && h("time.muted", { datetime: time }, new Date(time).toLocaleTimeString(), " "), text, omitted > 0 && h("i.muted", {}, ` … and ${count(omitted)} more bytes`));
  const title = `${previous ? "Previous log" : "Log"} of ${container} in ${pod}`;
  return h("div.log", {},
    h("div.spread", {}, h("h4", {}, title), h("div.buttons", {}, button("Refresh", "log", query, "Refresh the log"), button("Close", "close", { cluster }, "Close the log"))),
    progress(lookup),
    answer && (answer.lines.length ? h("div.tail", { tabindex: 0, role: "region", "aria-label": title }, h("pre", {}, answer.lines.map(line))) : note("The log is empty.")),
    answer?.unfinished && note(`The newest lines are missing: ${answer.unfinished}.`));
}

export class PodsCard {
  /** By cluster. @type {Map<string, Lookup<PodsAnswer>>} */ #pods = new Map();
  /** The one log that is open on each cluster. @type {Map<string, Lookup<LogAnswer>>} */ #logs = new Map();

  /** @param {Required<Template>} template @param {HTMLElement} page @param {() => void} draw */
  constructor(template, page, draw) {
    page.addEventListener("click", ({ target }) => {
      const { action, subject } = target instanceof HTMLElement ? target.dataset : {};
      if (!action || !subject) return;
      /** @type {unknown} */
      const parsed = JSON.parse(subject);
      const query = /** @type {LogQuery} */ (parsed);
      const { cluster } = query;
      if (action === "pods") this.#pods.set(cluster, new Lookup("pods", { ...template, cluster }, draw, this.#pods.get(cluster)));
      if (action === "log") this.#logs.set(cluster, new Lookup("log", query, draw, this.#logs.get(cluster)));
      if (action === "hide") this.#pods.delete(cluster);
      if (action === "hide" || action === "close") this.#logs.delete(cluster);
      draw();
      if (action === "log") page.querySelector(`[data-cluster="${CSS.escape(cluster)}"] .log`)?.scrollIntoView({ block: "nearest" });
    });
  }

  /** @param {Choice[]} choices @param {Paged} paged */
  show(choices, paged) {
    const shown = choices.filter(({ name, chosen, copy }) => chosen || Boolean(copy) || this.#pods.has(name));
    return shown.length > 0 && card("Pods", paged("members", shown, (first) => first.map((choice) => this.#cluster(choice, paged)), FIRST_ROWS));
  }

  /** @param {Choice} choice @param {Paged} paged */
  #cluster({ name: cluster, copy }, paged) {
    const lookup = this.#pods.get(cluster);
    const buttons = [
      button(lookup ? "Refresh" : "Show pods", "pods", { cluster }, `${lookup ? "Refresh" : "Show"} the pods on ${cluster}`),
      lookup && button("Hide", "hide", { cluster }, `Hide the pods on ${cluster}`),
    ];
    return h("div.inside", { "data-cluster": cluster },
      h("div.spread", {}, h("h3", {}, clusterLink(cluster), " ", copy && badge(copy.state)), h("div.buttons", {}, buttons)),
      lookup && [progress(lookup), lookup.answer && this.#found(cluster, lookup.answer, paged)]);
  }

  /** @param {string} cluster @param {PodsAnswer} answer @param {Paged} paged */
  #found(cluster, answer, paged) {
    if (!answer.exists) return note("The member does not have this workload.");
    const { pods, omitted, doubts, events, eventsError } = answer;
    const log = this.#logs.get(cluster);
    const podTable = (/** @type {PodRow[]} */ first) => table(["Pod", "Status", "Where", "Logs"], first.map((pod) => podRow(cluster, pod)));
    const eventTable = (/** @type {MemberEvent[]} */ first) => table(["Time", "Reason", "Message"], first.map(eventRow));
    return [
      pods.length ? paged(`pods-${cluster}`, pods, podTable, FIRST_ROWS) : doubts.length === 0 && note("It has no pod there."),
      omitted > 0 && note(`And ${count(omitted)} more, which are no worse.`),
      doubts.map((doubt) => note(`Whether there are more is unknown: ${doubt}.`)),
      log && logPanel(log),
      h("h4", {}, `Events on ${cluster}`),
      events?.length ? paged(`events-${cluster}`, events, eventTable, 5) : note(eventsError ? `Unknown: ${eventsError}` : "None lately."),
    ];
  }
}
