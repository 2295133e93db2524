// The way back to the fleet, with the filters that it last had in this tab.

import { h } from "./dom.js";

/** @param {string} query */
export function rememberFilters(query) {
  sessionStorage.setItem("filters", query);
}

/** @param {string} query */
export function fleetAddress(query) {
  return query ? `#/?${query}` : "#/";
}

/** @param {string[]} steps */
export function breadcrumb(...steps) {
  const fleet = h("a", { href: fleetAddress(sessionStorage.getItem("filters") ?? "") }, "Fleet");
  return h("nav", { "aria-label": "Breadcrumb" }, fleet, steps.map((step) => ` / ${step}`));
}
