// The frame around the pages: addresses, the theme, and whether what is shown is current.

import { clusterView } from "./cluster.js";
import { badge, empty, fill, h, prose } from "./dom.js";
import { fleetView } from "./fleet.js";
import { releasesView } from "./releases.js";
import { fleet, follow, outage } from "./store.js";
import { workloadView } from "./workload.js";

/** @param {string} selector */
function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @returns {View} */
function route() {
  const [path = "", query] = location.hash.slice(2).split("?");
  try {
    const [page, ...steps] = path.split("/").map(decodeURIComponent);
    const [group = "", kind = "", namespace = "", name = ""] = steps.map((step, index) => (step === "-" && index < 3 ? "" : step));
    if (page === "") return fleetView(new URLSearchParams(query));
    if (page === "workload" && name) return workloadView({ group, kind, namespace, name });
    if (page === "releases" && steps[1]) return releasesView({ namespace: steps[0] === "-" ? "" : (steps[0] ?? ""), name: steps[1] });
    if (page === "cluster" && steps[0]) return clusterView(steps[0]);
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return { title: "Not found", element: empty("There is no such page", "The logo leads back to the fleet."), draw: () => undefined };
}

function drawFrame() {
  const { sources } = fleet;
  const watches = sources ? [sources.clusters, sources.bindings, sources.clusterBindings] : [];
  const lost = outage();
  const stopped = sources?.hubStopped && "No replica of the hub is running. Every status is as it was left, and nothing is placed or moved.";
  const loading = !sources || watches.some(({ state }) => state === "Loading");

  document.body.classList.toggle("stale", Boolean(lost) || Boolean(stopped));
  let link = loading ? badge("Progressing", "Loading") : badge("Ready", "Live");
  if (stopped) link = badge("Waiting", "Hub stopped");
  if (lost) link = badge("Failed", "Disconnected");
  fill(part("#link"), link);
  fill(part("#scope"), sources && (sources.namespace ? `Namespace ${sources.namespace}` : "All namespaces"));
  fill(part("footer"), sources?.hubUnseen && "You may not list the hub's Leases, so whether it is running is unknown.");
  fill(part("#banners"), lost ? h("p", {}, prose(lost), " What is shown may be out of date.") : stopped && h("p", {}, stopped));
}

/** How many pages are kept for Back and Forward. */
const MAX_VISITS = 20;
/** By history entry, oldest first. A page that is kept has its height at once, so it can be scrolled to where it was. @type {Map<string, Visit>} */
const visits = new Map();
/** @type {Visit} */
let visit;

function open() {
  /** @type {unknown} */
  const state = history.state;
  const entry = typeof state === "string" ? state : crypto.randomUUID();
  history.replaceState(entry, "");
  visit = visits.get(entry) ?? { view: route(), scrolled: 0 };
  visits.delete(entry);
  visits.set(entry, visit);
  for (const old of [...visits.keys()].slice(0, -MAX_VISITS)) visits.delete(old);

  const { view, scrolled } = visit;
  document.title = `${view.title} · Towline`;
  part("main").replaceChildren(view.element);
  view.draw();
  view.restore?.();
  scrollTo(0, scrolled);
}

/** @param {string | null} theme `null` follows the system */
function setTheme(theme) {
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset["theme"] = isDark ? "dark" : "light";
  part("#theme").textContent = isDark ? "Light theme" : "Dark theme";
}

part("#theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset["theme"] === "dark" ? "light" : "dark");
  setTheme(localStorage.getItem("theme"));
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  setTheme(localStorage.getItem("theme"));
});
addEventListener("hashchange", () => {
  visit.scrolled = scrollY;
  visit.view.leave?.();
  open();
  part("main").focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", () => {
  visit.view.draw();
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey;
  if (event.key !== "/" || !(search instanceof HTMLElement) || isTyping) return;
  event.preventDefault();
  search.focus();
});

history.scrollRestoration = "manual";
setTheme(localStorage.getItem("theme"));
open();
drawFrame();
void follow(() => {
  drawFrame();
  visit.view.draw();
});
