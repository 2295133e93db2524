// One cluster: its link, what it holds, its drift and its orphans.

import { breadcrumb } from "./breadcrumb.js";
import { STATES, badge, card, count, fill, fullName, h, meter, moment, note, pager, prose, table, verdict, workloadAddress, workloadLink } from "./dom.js";
import { driftCard } from "./drift.js";
import { Inquiry, blindSpot, fleet, stateOn } from "./store.js";

/** @param {[string, Child][]} pairs those with no value are left out */
function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return known.length ? h("dl", {}, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])) : note("Nothing is known yet.");
}

/** @param {ClusterAnswer["explanation"]} cluster */
function particulars(cluster) {
  const { nodes } = cluster;
  const condition = (/** @type {string} */ type) => {
    const found = cluster.conditions.find((condition) => condition.type === type);
    const state = found?.status === "True" ? "Ready" : found?.status === "False" ? "Failed" : "Unreachable";
    return found && [badge(state, found.status), " ", found.message, h("div.muted", {}, "since ", moment(found.lastTransitionTime))];
  };
  const tags = (/** @type {string[]} */ all) => all.length > 0 && all.map((tag) => [h("code", {}, tag), " "]);
  return h("div.pair", {},
    card("Link", facts([
      ["Connected", condition("Connected")],
      ["API server", condition("APIServerHealthy")],
      ["Hub replica", cluster.replica],
      ["Agent", cluster.agentVersion],
      ["Certificate expires", moment(cluster.certificateExpiry)],
    ])),
    card("Member", facts([
      ["Kubernetes", cluster.kubernetesVersion],
      ["Nodes", nodes && `${count(nodes.readyNum)} of ${count(nodes.totalNum)} ready`],
      ["Requested", cluster.usage.length > 0 && cluster.usage.map(({ resource, percent, allocatable }) => meter(resource, percent, ` of ${allocatable}`))],
      ["Provider", cluster.provider],
      ["Region", cluster.region],
      ["Labels", tags(Object.entries(cluster.labels).map((label) => label.join("=")))],
      ["Taints", tags(cluster.taints)],
    ])));
}

/** @param {string} name @returns {View} */
export function clusterView(name) {
  const element = h("div");
  const paged = pager(element, draw);
  /** @type {Inquiry<ClusterAnswer>} */
  const inquiry = new Inquiry("cluster", { name }, element, draw);

  function draw() {
    const held = [...fleet.rows.values()].flatMap((row) => {
      const state = stateOn(row, name);
      return state ? [{ row, state }] : [];
    });
    held.sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || (a.row.text < b.row.text ? -1 : 1));
    inquiry.renew([fleet.clusters.get(name), held.filter(({ state }) => state !== "Ready").map(({ row }) => row.version)]);

    const { answer, failure } = inquiry;
    const cluster = answer?.explanation;
    const messages = new Map(cluster?.holds.map(({ template, message }) => [workloadAddress(template), message]));
    const holdings = paged("held", held, (first) => table(["Workload", "State", "Why"], first.map(({ row, state }) => [
      workloadLink(row.template), badge(state), state !== "Ready" && messages.get(workloadAddress(row.template)),
    ])));
    const limit = blindSpot();
    const otherwise = limit ? `None shows here. ${limit}` : "It holds none.";
    fill(element,
      breadcrumb("Cluster"),
      h("h1", {}, name, cluster ? badge(cluster.state) : inquiry.isForbidden && badge("Unknown")),
      failure ?? (!answer && note("Loading…")),
      cluster && [verdict(cluster, cluster.state), particulars(cluster), driftCard(answer.differences, false, paged, limit)],
      answer && answer.omitted > 0 && note(`${count(answer.omitted)} more copies are not Ready. Their own pages have their details.`),
      (cluster ?? held.length > 0) && card(limit ? "Workloads" : `Workloads (${count(held.length)})`, held.length ? [holdings, limit && note(limit)] : note(otherwise)),
      cluster && card(`Orphans (${count(cluster.orphans)})`, cluster.orphans === 0 ? note(cluster.state === "Ready" ? "The hub knows all that its agent holds." : "None is reported.") : [
        note(prose("Its agent holds these, and the hub has no Work for them. They stay until `towline prune`.")),
        paged("orphans", cluster.orphanObjects, (first) => table(["Kind", "Name", "Why it stays"], first.map((orphan) => [orphan.kind, fullName(orphan), orphan.reason ?? "Nobody ordered its removal."]))),
      ]));
  }

  return { title: `Cluster ${name}`, element, draw };
}
