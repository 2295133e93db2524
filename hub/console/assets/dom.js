// Building pages. Every string becomes a text node or an attribute's value, and never markup.

/** In order, worst first. A state always shows as its sign or its word, besides its colour. */
export const SIGNS = /** @type {Record<State, string>} */ ({
  Failed: "✕",
  Unscheduled: "∅",
  Unreachable: "?",
  Unknown: "–",
  Drifted: "≠",
  Unhealthy: "!",
  Progressing: "↻",
  Waiting: "…",
  Leaving: "→",
  Ready: "✓",
});
export const STATES = /** @type {State[]} */ (Object.keys(SIGNS));
/** Those that a binding's status can give. */
export const STORED_STATES = STATES.filter((state) => state !== "Unknown");

const PAGE = 50;

/**
 * Shows the characters that would hide or reorder text.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {string} name a tag, and then its classes after dots
 * @param {Record<string, string | number | undefined>} attributes those that start with `--` are style variables
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    if (key.startsWith("--")) element.style.setProperty(key, String(value));
    else element.setAttribute(key, String(value));
  }
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  };
  add(children);
  return element;
}

/**
 * Gives an element these children, and keeps the nodes that it can, so that focus, a selection and
 * a click under way survive an update.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  adopt(parent, h("div", {}, children));
}

/** @param {Element} parent @param {Element} model */
function adopt(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof HTMLElement && next instanceof HTMLElement) {
      for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
        const value = next.getAttribute(name);
        if (value === old.getAttribute(name)) continue;
        // The content security policy allows styles only through this property.
        if (name === "style") old.style.cssText = next.style.cssText;
        else if (value === null) old.removeAttribute(name);
        else old.setAttribute(name, value);
      }
      adopt(old, next);
    } else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {State} state @param {string} [label] */
export function badge(state, label = state) {
  return h("span.badge", { "data-state": state }, h("span.sign", { "aria-hidden": "true" }, SIGNS[state]), label);
}

/** @param {Template} template */
export function workloadAddress({ group = "", kind, namespace = "", name }) {
  return `#/workload/${[group || "-", kind, namespace || "-", name].map(encodeURIComponent).join("/")}`;
}

/** @param {PolicyName} policy */
export function releasesAddress({ namespace = "", name }) {
  return `#/releases/${[namespace || "-", name].map(encodeURIComponent).join("/")}`;
}

/** @param {Template | PolicyName} object */
export function fullName({ namespace, name }) {
  return namespace ? `${namespace}/${name}` : name;
}

/** @param {Template} template */
export function workloadLink(template) {
  return h("a", { href: workloadAddress(template), title: `${template.kind} ${fullName(template)}` }, fullName(template), " ", h("span.kind", {}, template.kind));
}

/** @param {string} name */
export function clusterAddress(name) {
  return `#/cluster/${encodeURIComponent(name)}`;
}

/** @param {string} name */
export function clusterLink(name) {
  return h("a.name", { href: clusterAddress(name) }, name);
}

/** @param {string[]} names */
export function clusterLinks(names, most = 8) {
  const links = names.slice(0, most).map((name, index) => [index > 0 && ", ", clusterLink(name)]);
  return [links, names.length > most && ` and ${count(names.length - most)} more`];
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {string} text in which backticks mark commands */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", {}, title), children);
}

/** @param {Child[]} children */
export function note(...children) {
  return h("p.muted", {}, children);
}

/** @param {string} title @param {string} advice */
export function empty(title, advice) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, prose(advice)));
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, column) => h("td", { "data-heading": headings[column] }, cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** @param {string} label @param {number} percent @param {string} [detail] */
export function meter(label, percent, detail) {
  const bar = h("span.bar", { "--fill": `${String(Math.min(percent, 100))}%`, "aria-hidden": "true" });
  return h("div.meter", {}, h("span.muted", {}, label), bar, h("span", {}, `${String(percent)}%`, detail));
}

/** @param {Notice} outlook @param {State} state */
export function verdict({ reason, message, next }, state) {
  return h("div.verdict", { "data-state": state },
    h("p", {}, state !== "Ready" && h("strong", {}, reason, ": "), message),
    next && h("p", {}, h("strong", {}, "Next: "), prose(next)));
}

/** @param {string | null | undefined} time */
export function moment(time) {
  return time && h("time", { datetime: time }, new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }));
}

/**
 * Shows the start of long lists, with a button for more.
 * @param {HTMLElement} root
 * @param {() => void} draw
 */
export function pager(root, draw) {
  /** @type {Map<string, number>} */
  const pages = new Map();
  root.addEventListener("click", ({ target }) => {
    const list = target instanceof HTMLElement && target.dataset["more"];
    if (!list) return;
    pages.set(list, (pages.get(list) ?? 0) + 1);
    draw();
  });
  /**
   * @template T
   * @param {string} list @param {T[]} items @param {(items: T[]) => Child} show
   * @returns {Child}
   */
  return (list, items, show, first = PAGE) => {
    const shown = first + (pages.get(list) ?? 0) * 4 * PAGE;
    const more = items.length > shown && h("button.more", { type: "button", "data-more": list }, `Show more (${count(items.length - shown)} left)`);
    return [show(items.slice(0, shown)), more];
  };
}
