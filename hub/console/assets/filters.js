// Which workloads and clusters the fleet's filters let through.

import { stateOn } from "./store.js";

/** kubectl's short names that are not the start of their kind. @type {Map<string, string>} */
const SHORT_NAMES = new Map(Object.entries({
  cm: "configmap", svc: "service", sts: "statefulset", ds: "daemonset", rs: "replicaset", cj: "cronjob", sa: "serviceaccount", ns: "namespace",
  pvc: "persistentvolumeclaim", hpa: "horizontalpodautoscaler", pdb: "poddisruptionbudget", crd: "customresourcedefinition", netpol: "networkpolicy",
}));

/** @param {string} search */
function words(search) {
  return search.toLowerCase().split(" ").filter(Boolean);
}

/** Whether the word is KIND/NAME, with the kind as kubectl takes it. @param {string} word @param {Template} template */
function names(word, { group = "", kind, name }) {
  const slash = word.indexOf("/");
  if (slash < 0) return false;
  const [given = "", ...domain] = word.slice(0, slash).split(".");
  const own = kind.toLowerCase();
  const isKind = own.startsWith(given) || SHORT_NAMES.get(given) === own || [`${own}s`, `${own}es`, own.replace(/y$/, "ies")].includes(given);
  return isKind && group.startsWith(domain.join(".")) && name.toLowerCase().includes(word.slice(slash + 1));
}

/** @param {import("./store.js").Workload} row @param {string} search every word of which must match */
export function isFound(row, search) {
  return words(search).every((word) => row.text.includes(word) || names(word, row.template));
}

/**
 * A cluster's whole name stands for it alone, and not also for those whose names contain it.
 * @param {string[]} all @param {Map<string, Member>} members @param {string} search
 */
export function matchingClusters(all, members, search) {
  if (all.includes(search.trim())) return [search.trim()];
  return all.filter((name) => {
    const { region, provider, labels = {} } = members.get(name) ?? {};
    const text = [name, region, provider, ...Object.entries(labels).map((label) => label.join("="))].join(" ").toLowerCase();
    return words(search).every((word) => text.includes(word));
  });
}

/**
 * Ready must hold throughout, and trouble counts wherever it is. If clusters are given, only the copies on those count.
 * @param {Row} row @param {string} wanted a state, "Not Ready", or "" for any @param {string[] | undefined} clusters
 */
export function isInState(row, wanted, clusters) {
  const copies = clusters?.flatMap((cluster) => stateOn(row, cluster) ?? []);
  if (copies?.length === 0) return false;
  if (!wanted) return true;
  const isReady = (copies ?? [row.state]).every((state) => state === "Ready");
  if (wanted === "Ready" || wanted === "Not Ready") return isReady === (wanted === "Ready");
  return (copies ?? [row.state, ...row.cells.map((run) => run[2])]).some((state) => state === wanted);
}
