// The fleet: its clusters, and its workloads by clusters.

import { STATES, badge, card, clusterAddress, count, empty, fill, h, meter, note, pager } from "./dom.js";
import { Grid } from "./grid.js";
import { fleet, stateOn } from "./store.js";

const FIRST_CLUSTERS = 8;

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

/** @param {string} text @param {string} search every word of which must be in it */
function has(text, search) {
  return search.toLowerCase().split(" ").every((word) => text.includes(word));
}

/** @param {Member} cluster */
function clusterText({ name, region, provider, labels }) {
  return [name, region, provider, ...Object.entries(labels).map((label) => label.join("="))].join(" ").toLowerCase();
}

/** Of many clusters, those that these workloads are on. @param {string[]} columns @param {Row[]} rows */
function occupied(columns, rows) {
  const used = new Uint8Array(fleet.places.size);
  for (const { cells } of rows) for (const [first, length] of cells) used.fill(1, first, first + length);
  return columns.length > FIRST_CLUSTERS ? columns.filter((name) => used[fleet.places.get(name) ?? -1]) : columns;
}

/** @param {URLSearchParams} query @returns {View} */
export function fleetView(query) {
  const controls = {
    q: h("input", { type: "search", placeholder: "Search workloads  ( / )", "aria-label": "Search workloads" }),
    clusters: h("input", { type: "text", placeholder: "Clusters, by name or label", "aria-label": "Filter clusters" }),
    namespace: h("select", { "aria-label": "Namespace" }),
    state: h("select", { "aria-label": "State" }, h("option", { value: "" }, "Any state"), ["Not Ready", ...STATES].map((state) => h("option", {}, state))),
  };
  const [tiles, clusterList, instead, tally] = [h("div.tiles"), h("div"), h("div"), h("span.muted")];
  const grid = new Grid();
  const legend = h("div.legend", {}, tally, STATES.map((state) => badge(state)));
  const element = h("div", {},
    h("h1", {}, "Fleet"), tiles, card("Clusters", clusterList),
    card("Workloads", h("div.controls", { role: "search" }, Object.values(controls)), instead, grid.element, legend));
  const paged = pager(element, draw);
  /** @param {string} name */
  const filter = (name) => query.get(name) ?? "";

  for (const [name, control] of Object.entries(controls)) {
    const field = /** @type {HTMLInputElement} */ (control);
    field.value = filter(name);
    field.addEventListener("input", () => {
      if (field.value) query.set(name, field.value);
      else query.delete(name);
      history.replaceState(null, "", `#/${query.size ? "?" : ""}${query.toString()}`);
      draw();
    });
  }

  /** @param {Member[]} all */
  function drawClusters(all) {
    const rank = (/** @type {Member} */ cluster) => STATES.indexOf(cluster.state);
    const shown = all.filter((cluster) => has(clusterText(cluster), filter("clusters")));
    shown.sort((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
    const none = unavailable(fleet.sources?.clusters, "clusters", "The grid still shows those that your workloads are on.")
      ?? (all.length ? note("No cluster matches the filter.") : empty("No cluster has joined", "`towline token create` prints the command that joins one."));
    fill(clusterList, shown.length ? paged("clusters", shown, (first) => h("div.clusters", {}, first.map(clusterCard)), FIRST_CLUSTERS) : none);
    // Without the right to list clusters, the bindings still name them.
    return all.length ? shown.map(({ name }) => name) : [...fleet.places.keys()].filter((name) => has(name, filter("clusters"))).sort();
  }

  function draw() {
    const [clusters, rows] = [[...fleet.clusters.values()], [...fleet.rows.values()]];
    const countOf = (/** @type {Outlook[]} */ all, /** @type {State[]} */ ...states) => all.filter(({ state }) => states.includes(state)).length;
    fill(tiles,
      clusters.length > 0 && tile("Clusters Ready", countOf(clusters, "Ready"), clusters.length, "Unreachable"),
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
    const shown = rows.filter((row) =>
      has(row.text, search)
      && (!namespace || row.template.namespace === namespace)
      && (!state || (state === "Not Ready" ? row.state !== "Ready" : row.state === state || row.cells.some((run) => run[2] === state)))
      && (!filter("clusters") || columns.some((cluster) => stateOn(row, cluster))));
    shown.sort((a, b) => (a.order < b.order ? -1 : 1));

    const none = unavailable(fleet.sources?.bindings, "these bindings", "Start the console for a namespace that you may read: `towline ui -n NAMESPACE`.")
      ?? (rows.length ? note("No workload matches the filters.") : empty("Nothing is placed", "Apply a template and a PropagationPolicy to the hub. `towline explain KIND/NAME` says why one is not selected."));
    const isPartial = fleet.sources?.clusterBindings.state === "Forbidden";
    fill(instead, shown.length ? isPartial && note("You may not list ClusterResourceBindings, so what has no namespace is left out.") : none);
    grid.element.hidden = legend.hidden = !shown.length;
    tally.textContent = `${count(shown.length)} of ${count(rows.length)} workloads`;
    grid.show(shown, search || namespace || state ? occupied(columns, shown) : columns);
  }

  return { title: "Fleet", element, draw };
}
