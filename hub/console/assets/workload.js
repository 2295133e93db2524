// One workload: why it is where it is, and what it waits for.

import { breadcrumb } from "./breadcrumb.js";
import { STATES, badge, card, clusterLink, clusterLinks, count, fill, fullName, h, moment, note, pager, table, verdict, workloadAddress } from "./dom.js";
import { driftCard, fieldTable } from "./drift.js";
import { PodsCard } from "./pods.js";
import { releaseCard } from "./releases.js";
import { Inquiry, fleet } from "./store.js";

/** @typedef {ReturnType<typeof pager>} Paged */

/** @param {Explanation} explanation */
function rollout({ clusters, revision }) {
  const copies = clusters.flatMap(({ chosen, copy }) => (chosen && copy ? [copy] : []));
  const groups = [...STATES].reverse().map((state) => ({ state, size: copies.filter((copy) => copy.state === state).length })).filter(({ size }) => size > 0);
  const updated = copies.filter((copy) => copy.updated).length;
  return copies.length > 0 && card("Rollout",
    h("p", {}, h("strong", {}, `${count(updated)} of ${count(copies.length)}`), " clusters have revision ", h("code", {}, revision)),
    h("div.progress", { "aria-hidden": "true" }, groups.map(({ state, size }) => h("span", { "data-state": state, "--part": size }))),
    h("div.legend", {}, groups.map(({ state, size }) => badge(state, `${count(size)} ${state}`))));
}

/** @param {Explanation} explanation @param {Paged} paged */
function shares({ clusters, replicas }, paged) {
  const shared = clusters.filter((choice) => choice.replicas !== undefined);
  shared.sort((a, b) => (b.replicas ?? 0) - (a.replicas ?? 0) || (a.name < b.name ? -1 : 1));
  const largest = Math.max(1, shared[0]?.replicas ?? 0);
  const share = (/** @type {Choice} */ { name, replicas = 0, arithmetic }) => [
    clusterLink(name),
    h("span.bar", { "--fill": `${String((100 * replicas) / largest)}%`, "aria-hidden": "true" }),
    h("strong", {}, replicas),
    h("span.muted.sum", {}, arithmetic),
  ];
  return shared.length > 0 && card("Replicas", h("p", {}, replicas), paged("shares", shared, (first) => h("div.shares", {}, first.map(share)), 10));
}

/** @param {boolean} holds @param {string} word */
function mark(holds, word) {
  return h(holds ? "strong" : "span.muted", {}, word);
}

/** @param {WorkloadAnswer} answer @param {Paged} paged */
function reasons({ explanation: { clusters, policies, unseen }, overrides }, paged) {
  const cluster = (/** @type {Choice} */ { name, chosen, why, copy, stage }) => [
    [clusterLink(name), stage && h("div.muted", {}, `stage ${stage.name}`, stage.release !== undefined && `, release ${String(stage.release)}`)],
    mark(chosen, chosen ? "Chosen" : "Rejected"), why, copy && [badge(copy.state), " ", copy.message],
  ];
  const policy = (/** @type {Explanation["policies"][0]} */ { policy, governs, selects, why }) => [
    policy, mark(governs, governs ? "Governs" : selects ? "Lost" : "No match"), why,
  ];
  const override = (/** @type {WorkloadAnswer["overrides"][0]} */ { policy, rule, clusters, fields }) => h("div.drift", {},
    h("h3", {}, `${policy}, rule ${String(rule)}, on `, clusters.length ? clusterLinks(clusters) : "none of its clusters"),
    fields.length > 0 && fieldTable(fields, "Before", "After"));
  const none = (/** @type {string} */ text) => note(unseen.length ? "Unknown: none shows in what you may read." : text);
  const others = unseen.includes("clusters") && note("Which clusters were rejected, and why, is unknown.");
  return [
    card("Clusters", clusters.length ? paged("clusters", clusters, (first) => table(["Cluster", "Choice", "Why", "Copy"], first.map(cluster))) : !others && none("None."), others),
    card("Policies", policies.length ? paged("policies", policies, (first) => table(["Policy", "Outcome", "Why"], first.map(policy)), 10) : none("None reaches it.")),
    overrides.length > 0 && card("Overrides", paged("overrides", overrides, (first) => first.map(override), 10)),
  ];
}

/** @param {WorkloadAnswer} answer @param {Paged} paged */
function history({ events, eventsError }, paged) {
  const rows = (events ?? []).map(({ time, warning, reason, message }) => [moment(time), warning ? badge("Unhealthy", reason) : reason, message]);
  return card("Events", rows.length ? paged("events", rows, (first) => table(["Time", "Reason", "Message"], first), 10) : note(eventsError ?? "None lately."));
}

/** @param {Required<Template>} template @returns {View} */
export function workloadView(template) {
  const element = h("div");
  const paged = pager(element, draw);
  /** @type {Inquiry<WorkloadAnswer>} */
  const inquiry = new Inquiry("workload", { ...template }, element, draw);
  const pods = new PodsCard(template, element, draw);

  function draw() {
    const row = [...fleet.rows.values()].find((row) => row.template.name === template.name && workloadAddress(row.template) === workloadAddress(template));
    inquiry.renew([row?.version, [...fleet.clusters.values()].map(({ name, state, labels, taints }) => [name, state, labels, taints])]);
    const { answer, failure } = inquiry;
    const explanation = answer?.explanation;
    fill(element,
      breadcrumb(template.kind),
      h("h1", {}, fullName(template), explanation ? badge(explanation.state) : inquiry.isForbidden && badge("Unknown")),
      failure ?? (!answer && note("Loading…")),
      explanation && [
        verdict(explanation, explanation.state),
        explanation.notices.map((notice) => verdict(notice, "Waiting")),
        explanation.unseen.length > 0 && note(`You may not read ${explanation.unseen.join(", ")}, so what depends on them is unknown.`),
        h("div.pair", {}, rollout(explanation), shares(explanation, paged)),
        explanation.release && releaseCard(explanation.release),
        answer.hasPods && pods.show(explanation.clusters, paged),
        driftCard(answer.differences, true, paged),
        reasons(answer, paged),
        history(answer, paged),
      ]);
  }

  return { title: `${template.kind} ${fullName(template)}`, element, draw };
}
