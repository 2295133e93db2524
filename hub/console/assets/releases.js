// One policy's releases: the stages of the latest, and what each one changed.

import { breadcrumb } from "./breadcrumb.js";
import { badge, card, clusterLinks, count, empty, fill, fullName, h, moment, note, pager, prose, releasesAddress, table, verdict, workloadLink } from "./dom.js";
import { Inquiry, fleet } from "./store.js";

/** @typedef {ReturnType<typeof pager>} Paged */

/** The colour and sign for each state of a release or a stage. @type {Record<string, State>} */
const TONES = { Succeeded: "Ready", Passed: "Ready", Halted: "Failed", RolledBack: "Failed", Failed: "Failed", Progressing: "Progressing", Soaking: "Progressing", Superseded: "Leaving", WaitingForApproval: "Unhealthy" };
/** How many of an earlier release's changes are named. */
const MAX_NAMED = 5;

/** @param {Release} release @returns {State} */
function tone({ state, observed }) {
  return (observed ? TONES[state] : undefined) ?? "Waiting";
}

/** @param {Release} release */
function releaseBadge(release) {
  return badge(tone(release), release.observed ? release.state : "NotObserved");
}

/** @param {Stage} stage */
function stageBox({ name, state, message, targets, started, passed, silent, gates, approvedBy, approvedAt }) {
  const stageTone = TONES[state] ?? "Waiting";
  const underWay = Math.max(0, started - passed);
  const parts = [["Ready", passed], [state === "Failed" ? "Failed" : "Progressing", underWay], ["Waiting", targets - passed - underWay]];
  const counts = [`${count(passed)} of ${count(targets)} passed`, underWay > 0 && `${count(underWay)} more started`, silent > 0 && `${count(silent)} out of touch`];
  return h("li.stage", { "data-state": stageTone },
    h("div.spread", {}, h("h3", {}, name), badge(stageTone, state)),
    h("div.progress", { "aria-hidden": "true" }, parts.map(([part, size]) => Number(size) > 0 && h("span", { "data-state": part, "--part": size }))),
    h("p", {}, counts.filter(Boolean).join(", ")),
    gates.length > 0 && note(`Gates: ${gates.join(", ")}`),
    approvedBy && h("p", {}, "Approved by ", h("strong", {}, approvedBy), approvedAt && [", ", moment(approvedAt)]),
    message && note(prose(message)));
}

/** @param {Release} release */
function stages({ stages, excused, paused, outdated }) {
  return [
    h("ol.stages", {}, stages.map(stageBox)),
    paused && note(prose("Releases are paused. `towline rollout resume` goes on.")),
    outdated && note("The templates have changed since, and a newer release follows."),
    excused.length > 0 && note("Out of touch, and excused: ", clusterLinks(excused)),
  ];
}

/** @param {Release["changes"][0]} changed */
function change(changed) {
  const isGone = changed.change === "Deleted" || changed.change === "Dropped";
  return h("div", {}, changed.change, " ", isGone ? [fullName(changed), " ", h("span.kind", {}, changed.kind)] : workloadLink(changed));
}

/** @param {Release} release @param {Paged} paged */
function historyRow(release, paged) {
  const { number, created, changes, retryOf, rolledBackTo, failure } = release;
  const approvals = release.stages.filter(({ approvedBy }) => approvedBy);
  return [
    [h("strong", {}, number), " ", releaseBadge(release), h("div.muted", {}, moment(created))],
    [
      paged(`changes-${String(number)}`, changes, (first) => first.map(change), MAX_NAMED),
      retryOf !== undefined && note(`A retry of release ${String(retryOf)}.`),
      approvals.map(({ name, approvedBy = "" }) => note(`${approvedBy} approved ${name}.`)),
      failure && note(failure),
      rolledBackTo !== undefined && note(`Rolled back to release ${String(rolledBackTo)}.`),
    ],
  ];
}

/** The card on a workload's page. @param {Staging} staging */
export function releaseCard({ policy, title, latest, unknown }) {
  return card("Release",
    h("p", {}, latest && [h("strong", {}, `Release ${String(latest.number)}`), " ", releaseBadge(latest), " "],
      h("a", { href: releasesAddress(policy) }, `All releases of ${title}`)),
    latest && stages(latest),
    unknown && note(prose(unknown)));
}

/** @param {PolicyName} policy @returns {View} */
export function releasesView(policy) {
  const element = h("div");
  const paged = pager(element, draw);
  const kind = policy.namespace ? "PropagationPolicy" : "ClusterPropagationPolicy";
  /** @type {Inquiry<{releases: Release[], gatesUnknown: boolean}>} */
  const inquiry = new Inquiry("releases", { ...policy }, element, draw);

  function draw() {
    // A release moves only with the bindings of its policy.
    inquiry.renew([...fleet.rows.values()].filter((row) => row.policy === `${kind} ${fullName(policy)}`).map((row) => row.version));
    const { answer, failure } = inquiry;
    const newestFirst = [...(answer?.releases ?? [])].reverse();
    const latest = newestFirst[0];
    fill(element,
      breadcrumb(kind, "Releases"),
      h("h1", {}, fullName(policy), latest && releaseBadge(latest)),
      failure ?? (!answer && note("Loading…")),
      answer && !latest && empty("There is no release", "A policy has releases when it sets `spec.towline.rollout.stages`."),
      latest && [
        verdict(latest, tone(latest)),
        card("Stages", note(`Of release ${String(latest.number)}, the latest.`), stages(latest),
          answer?.gatesUnknown && note("You may not read the policy, so the stages' gates are unknown.")),
        card("History",
          paged("history", newestFirst, (first) => h("div.history", {}, table(["Release", "What changed"], first.map((release) => historyRow(release, paged)))), 10),
          note(prose("`towline rollout diff` shows the values that changed."))),
      ]);
  }

  return { title: `Releases of ${fullName(policy)}`, element, draw };
}
