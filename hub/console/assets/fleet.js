// The fleet: its clusters, and its workloads by clusters.

import { fleetAddress, rememberFilters } from "./breadcrumb.js";
import { STATES, STORED_STATES, badge, card, clusterAddress, clusterLinks, count, empty, fill, h, meter, note, pager } from "./dom.js";
import { isFound, isInState, matchingClusters } from "./filters.js";
import { Grid } from "./grid.js";
import { fleet } from "./store.js";

const FIRST_CLUSTERS = 12;
/** Beyond this many clusters, a filter also hides the columns that it leaves empty. */
const FEW_COLUMNS = 8;

/** @param {string} label @param {number} part @param {number | undefined} whole @param {State} state */
function tile(label, part, whole, state) {
  const isFine = whole === undefined ? part === 0 : part === whole;
  return h("div.tile", { "data-state": isFine ? undefined : state },
    h("span.muted", {}, label),
    h("strong", {}, count(part), whole !== undefined && h("small", {}, ` of ${count(whole)}`)));
}

/** @param {Member} cluster */
function clusterCard(cluster) {
  const { nodes, orphans, taints } = cluster;
  const facts = [cluster.region, cluster.kubernetesVersion, nodes && `${count(nodes.readyNum)}/${count(nodes.totalNum)} nodes`];
  const remarks = [taints.length > 0 && `Tainted ${taints.join(", ")}`, orphans > 0 && `Orphans: ${count(orphans)}`];
  return h("a.cluster", { href: clusterAddress(cluster.name) },
    h("div.spread", {}, h("strong", {}, cluster.name), badge(cluster.state)),
    h("div.muted", {}, facts.filter(Boolean).join(" · ")),
    cluster.usage.filter(({ resource }) => resource !== "pods").map(({ resource, percent }) => meter(resource, percent)),
    h("div.remark", {}, cluster.state === "Ready" ? remarks.filter(Boolean).join(" · ") : cluster.message));
}

/** @param {Source | undefined} source @param {string} things @param {string} advice */
function unavailable(source, things, advice) {
  if (source?.state === "Forbidden") return empty(`You may not list ${things}`, advice);
  if (source?.state === "Lost") return empty(`Cannot list ${things}`, source.message ?? "");
  return source?.state === "Live" ? undefined : note("Loading…");
}

/** Of many clusters, those that these workloads are on. @param {string[]} columns @param {Row[]} rows */
function occupied(columns, rows) {
  const used = new Uint8Array(fleet.places.size);
  for (const { cells } of rows) for (const [first, length] of cells) used.fill(1, first, first + length);
  return columns.length > FEW_COLUMNS ? columns.filter((name) => used[fleet.places.get(name) ?? -1]) : columns;
}

/** @param {URLSearchParams} query @returns {View} */
export function fleetView(query) {
  const controls = {
    q: h("input", { type: "search", placeholder: "Search workloads  ( / )", "aria-label": "Search workloads" }),
    clusters: h("input", { type: "text", placeholder: "Clusters, by name or label", "aria-label": "Filter clusters" }),
    namespace: h("select", { "aria-label": "Namespace" }),
    state: h("select", { "aria-label": "State" }, h("option", { value: "" }, "Any state"), ["Not Ready", ...STORED_STATES].map((state) => h("option", {}, state))),
  };
  const [tiles, alarm, clusterList, instead, tally] = [h("div.tiles"), h("div.alarm"), h("div"), h("div"), h("span.muted")];
  const grid = new Grid();
  const legend = h("div.legend", {}, tally, STORED_STATES.map((state) => badge(state)));
  const element = h("div", {},
    h("h1.spoken", {}, "Fleet"), tiles, alarm,
    card("Workloads", h("div.controls", { role: "search" }, Object.values(controls)), instead, grid.element, legend),
    card("Clusters", clusterList));
  const paged = pager(element, draw);
  /** @param {string} name */
  const filter = (name) => query.get(name) ?? "";

  for (const [name, control] of Object.entries(controls)) {
    const field = /** @type {HTMLInputElement} */ (control);
    field.value = filter(name);
    field.addEventListener("input", () => {
      if (field.value) query.set(name, field.value);
      else query.delete(name);
      history.replaceState(history.state, "", fleetAddress(query.toString()));
      rememberFilters(query.toString());
      draw();
    });
  }

  /** @param {Member[]} all */
  function drawClusters(all) {
    const rank = (/** @type {Member} */ cluster) => STATES.indexOf(cluster.state);
    // Without the right to list clusters, the bindings still name them.
    const names = matchingClusters([...(all.length ? fleet.clusters : fleet.places).keys()].sort(), fleet.clusters, filter("clusters"));
    const shown = names.flatMap((name) => fleet.clusters.get(name) ?? []);
    shown.sort((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
    const none = unavailable(fleet.sources?.clusters, "clusters", "Their state is unknown. The grid shows those that your workloads are on.")
      ?? (all.length ? note("No cluster matches the filter.") : empty("No cluster has joined", "`towline token create` prints the command that joins one."));
    fill(clusterList, shown.length ? paged("clusters", shown, (first) => h("div.clusters", {}, first.map(clusterCard)), FIRST_CLUSTERS) : none);
    const troubled = all.filter(({ state }) => state !== "Ready").map(({ name }) => name).sort();
    fill(alarm, troubled.length > 0 && h("div.verdict", { "data-state": "Unreachable" }, h("p", {}, h("strong", {}, "Clusters not Ready: "), clusterLinks(troubled, 3))));
    return all.length ? shown.map(({ name }) => name) : names;
  }

  function draw() {
    const [clusters, rows] = [[...fleet.clusters.values()], [...fleet.rows.values()]];
    const countOf = (/** @type {Outlook[]} */ all, /** @type {State[]} */ ...states) => all.filter(({ state }) => states.includes(state)).length;
    fill(tiles,
      clusters.length > 0 && tile("Clusters Ready", countOf(clusters, "Ready"), clusters.length, "Unreachable"),
      fleet.sources?.clusters.state === "Forbidden" && h("div.tile", {}, h("span.muted", {}, "Clusters Ready"), h("strong", {}, h("small", {}, "Unknown"))),
      rows.length > 0 && [
        tile("Workloads Ready", countOf(rows, "Ready"), rows.length, "Unhealthy"),
        tile("Failed or unscheduled", countOf(rows, "Failed", "Unscheduled"), undefined, "Failed"),
        tile("With drift", rows.filter(({ cells }) => cells.some((run) => run[2] === "Drifted")).length, undefined, "Drifted"),
      ]);
    const columns = drawClusters(clusters);

    const [search, namespace, state] = [filter("q"), filter("namespace"), filter("state")];
    const namespaces = [...new Set([namespace, ...rows.map(({ template }) => template.namespace ?? "")])].filter(Boolean).sort();
    fill(controls.namespace, h("option", { value: "" }, "Any namespace"), namespaces.map((name) => h("option", {}, name)));
    /** @type {HTMLSelectElement} */ (controls.namespace).value = namespace;
    const chosen = filter("clusters").trim() ? columns : undefined;
    const shown = rows.filter((row) => isFound(row, search) && (!namespace || row.template.namespace === namespace) && isInState(row, state, chosen));
    shown.sort((a, b) => (a.order < b.order ? -1 : 1));

    const nothing = fleet.sources?.namespace ? `Nothing is placed in the namespace ${fleet.sources.namespace}` : "Nothing is placed";
    const none = unavailable(fleet.sources?.bindings, "these bindings", "Start the console for a namespace that you may read: `towline ui -n NAMESPACE`.")
      ?? (rows.length ? note("No workload matches the filters.") : empty(nothing, "Apply a template and a PropagationPolicy to the hub. `towline explain KIND/NAME` says why one is not selected."));
    const isPartial = fleet.sources?.clusterBindings.state === "Forbidden" && fleet.sources.bindings.state === "Live";
    fill(instead, !shown.length && none, isPartial && note("You may not list ClusterResourceBindings, so what has no namespace is unknown."));
    grid.element.hidden = legend.hidden = !shown.length;
    tally.textContent = `${count(shown.length)} of ${count(rows.length)} workloads`;
    grid.show(shown, search || namespace || state ? occupied(columns, shown) : columns);
  }

  const leave = () => {
    grid.leave();
  };
  const restore = () => {
    rememberFilters(query.toString());
    grid.restore();
  };
  return { title: "Fleet", element, draw, leave, restore };
}
