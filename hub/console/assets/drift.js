// Drift, with the hub's value and the member's side by side.

import { card, clusterLinks, count, h, note, table, workloadLink } from "./dom.js";

/** @param {Field["values"]["lines"]} lines @param {"Old" | "New"} own */
function pane(lines, own) {
  if (lines.length === 0) return note("(cut)");
  const shown = lines.filter(({ side }) => side === "Both" || side === own);
  const line = (/** @type {typeof lines[0]} */ { side, parts: [start, changed, end] }) =>
    h(side === own ? "span.changed" : "span", {}, start, changed && h("mark", {}, changed), end);
  return shown.length ? h(own === "Old" ? "pre.hub" : "pre.member", {}, shown.map(line)) : note("(not set)");
}

/** @param {Field[]} fields @param {string} before @param {string} after the headings of the two sides */
export function fieldTable(fields, before, after) {
  const rows = fields.map(({ path, values: { lines, firstChanged, remark } }) => [
    [path === "/" ? "The whole object" : h("code", {}, path.split(/(?=\/)/).map((step) => [h("wbr"), step])), firstChanged && h("span.muted", {}, ` line ${String(firstChanged)}`), remark && note(remark)],
    pane(lines, "Old"),
    pane(lines, "New"),
  ]);
  return table(["Field", before, after], rows);
}

/** @param {Group} group @param {boolean} byCluster */
function sideBySide({ template, clusters, owned, fields, omitted, managers }, byCluster) {
  const remarks = [!owned && "Towline does not write this object", managers.length > 0 && `set by ${managers.join(", ")}`];
  return h("div.drift", {},
    h("h3", {}, byCluster ? clusterLinks(clusters) : workloadLink(template), " ", h("span.muted", {}, remarks.filter(Boolean).join("; "))),
    fieldTable(fields, "On the hub", "On the member"),
    omitted > 0 && note(`And ${count(omitted)} more.`));
}

/**
 * @param {Differences} differences @param {boolean} byCluster
 * @param {ReturnType<typeof import("./dom.js").pager>} paged
 * @param {string} [limit] what the differences do not cover
 */
export function driftCard({ groups, unchecked }, byCluster, paged, limit) {
  return card("Drift",
    groups.length ? paged("drift", groups, (first) => first.map((group) => sideBySide(group, byCluster)), 10) : !limit && note("None is reported."),
    limit && note(groups.length ? limit : `None shows here. ${limit}`),
    unchecked > 0 && note(`Copies that could not be checked: ${count(unchecked)}.`));
}
