// Drift, with the hub's value and the member's side by side.

import { card, clusterLinks, count, h, note, table, workloadLink } from "./dom.js";

/** @param {string} side @param {string | undefined} text */
export function value(side, text) {
  return text === undefined ? h("span.muted", {}, "(not set)") : h(`pre.${side}`, {}, text);
}

/** @param {Group} group @param {boolean} byCluster */
function sideBySide({ template, clusters, owned, differences, omitted, managers }, byCluster) {
  const rows = differences.map(({ path, valueInHub, valueInMember }) => [
    path === "/" ? "The whole object" : h("code", {}, path),
    value("hub", valueInHub),
    value("member", valueInMember),
  ]);
  const remarks = [!owned && "Towline does not write this object", managers.length > 0 && `set by ${managers.join(", ")}`];
  return h("div.drift", {},
    h("h3", {}, byCluster ? clusterLinks(clusters) : workloadLink(template), " ", h("span.muted", {}, remarks.filter(Boolean).join("; "))),
    table(["Field", "On the hub", "On the member"], rows),
    omitted > 0 && note(`And ${count(omitted)} more.`));
}

/**
 * @param {Differences} differences @param {boolean} byCluster
 * @param {ReturnType<typeof import("./dom.js").pager>} paged
 */
export function driftCard({ groups, unchecked }, byCluster, paged) {
  return card("Drift",
    groups.length ? paged("drift", groups, (first) => first.map((group) => sideBySide(group, byCluster)), 10) : note("None is reported."),
    unchecked.length > 0 && note(`Copies that could not be checked: ${count(unchecked.length)}.`));
}
