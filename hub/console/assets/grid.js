// Workloads by clusters. Only the cells in sight exist, however many there are.

import { SIGNS, badge, clusterAddress, count, fill, fullName, h, workloadAddress, workloadLink } from "./dom.js";
import { heading } from "./names.js";
import { fleet, stateOn } from "./store.js";

const MAX_ROWS = 16;
/** Below this width, a workload's name has a line of its own, above its state and its cells. */
const STACKED_BELOW_PX = 760;
/** With few clusters, a cell has room for its word, and the clusters' names lie flat. */
const WIDE_COLUMN_PX = 132;
const NARROW_COLUMN_PX = { least: 36, most: 56 };
/** Around a cluster's name, with room for the sign of its state. */
const HEAD_PADDING_PX = 24;

/**
 * @param {number} width of the whole grid @param {number} count of the clusters
 * @param {number} longest the pixels that a line of a cluster's name needs
 */
function measure(width, count, longest) {
  const isStacked = width < STACKED_BELOW_PX;
  const flat = Math.max(WIDE_COLUMN_PX, longest + HEAD_PADDING_PX);
  const least = isStacked ? 160 : Math.min(520, width * 0.55);
  const isWide = count * flat <= width - least;
  // The workloads' names get the room that narrow columns leave.
  const lead = isStacked || isWide ? least : Math.max(least, Math.min(640, width - count * NARROW_COLUMN_PX.least));
  const share = Math.floor((width - lead) / count);
  const column = isWide ? flat : Math.max(NARROW_COLUMN_PX.least, Math.min(share, NARROW_COLUMN_PX.most));
  return { isStacked, isWide, lead, column, row: isStacked ? 56 : 36, head: isWide ? 44 : Math.max(44, longest + HEAD_PADDING_PX) };
}

export class Grid {
  /** @type {Row[]} */ #rows = [];
  /** @type {string[]} */ #columns = [];
  /** Row -1 is the clusters' names, and column -1 the workloads'. */
  #cursor = { row: 0, column: -1 };
  #longestName = 0;
  #layout = { ...measure(0, 1, 0), rows: 1, columns: 1 };
  #scrolled = { left: 0, top: 0 };
  #window = h("div.window", { role: "rowgroup" });
  #extent = h("div.extent", {}, this.#window);
  element = h("div.grid", { role: "grid", tabindex: 0, "aria-label": "Workloads by clusters. Arrow keys move, and Enter opens." }, this.#extent);

  constructor() {
    const draw = () => {
      this.#draw();
    };
    this.element.addEventListener("scroll", draw);
    new ResizeObserver(() => requestAnimationFrame(draw)).observe(this.element);
    this.element.addEventListener("keydown", (event) => {
      this.#press(event);
    });
  }

  /** @param {Row[]} rows @param {string[]} columns */
  show(rows, columns) {
    // The cursor stays on its workload and cluster when trouble reorders them.
    const current = this.#rows[this.#cursor.row];
    const address = current && document.activeElement === this.element && workloadAddress(current.template);
    const moved = address ? rows.findIndex(({ template }) => template.name === current.template.name && workloadAddress(template) === address) : -1;
    const column = columns.indexOf(this.#columns[this.#cursor.column] ?? "");
    [this.#rows, this.#columns] = [rows, columns];
    this.#longestName = columns.reduce((most, name) => Math.max(most, heading(name).width), 0);
    this.#move(moved < 0 ? this.#cursor.row : moved, column);
    this.#draw();
  }

  /** The browser forgets how far an element is scrolled when it leaves the page. */
  leave() {
    this.#scrolled = { left: this.element.scrollLeft, top: this.element.scrollTop };
  }

  restore() {
    this.element.scrollTo(this.#scrolled);
    this.#draw();
  }

  /** @param {number} row @param {number} column */
  #move(row, column) {
    this.#cursor = {
      row: Math.max(this.#rows.length ? -1 : 0, Math.min(row, this.#rows.length - 1)),
      column: Math.max(-1, Math.min(column, this.#columns.length - 1)),
    };
  }

  #first() {
    return { row: Math.round(this.element.scrollTop / this.#layout.row), column: Math.round(this.element.scrollLeft / this.#layout.column) };
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { row, column } = this.#cursor;
    const target = /** @type {Record<string, [number, number] | undefined>} */ ({
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [Math.max(0, row - MAX_ROWS), column],
      PageDown: [row + MAX_ROWS, column],
      Home: [event.ctrlKey ? 0 : row, -1],
      End: [event.ctrlKey ? Infinity : row, Infinity],
    })[event.key];
    const [workload, cluster] = [this.#rows[row], this.#columns[column]];
    if (event.key === "Enter" && workload) location.hash = workloadAddress(workload.template);
    else if (event.key === "Enter" && cluster) location.hash = clusterAddress(cluster);
    if (!target || event.altKey) return;
    event.preventDefault();
    this.#move(...target);
    const first = this.#first();
    const reveal = (/** @type {number} */ at, /** @type {number} */ start, /** @type {number} */ span) =>
      at < 0 ? start : Math.min(at, Math.max(start, at - span + 1));
    this.element.scrollTo(
      reveal(this.#cursor.column, first.column, this.#layout.columns) * this.#layout.column,
      reveal(this.#cursor.row, first.row, this.#layout.rows) * this.#layout.row);
    this.#draw();
  }

  #draw() {
    const width = this.element.clientWidth;
    if (width === 0) return;
    const size = measure(width, this.#columns.length, this.#longestName);
    const { lead } = size;
    const [rows, columns] = [Math.min(this.#rows.length, MAX_ROWS), Math.max(1, Math.floor((width - lead) / size.column))];
    this.#layout = { ...size, rows, columns };
    const pixels = {
      "--width": width,
      "--height": size.head + rows * size.row,
      "--all-width": width + Math.max(0, this.#columns.length - columns) * size.column,
      "--all-height": size.head + this.#rows.length * size.row,
      "--scrollbar": this.#columns.length > columns ? this.element.offsetHeight - this.element.clientHeight : 0,
      "--lead": lead,
      "--column": size.column,
      "--head": size.head,
      "--row": size.row,
    };
    for (const [name, value] of Object.entries(pixels)) this.element.style.setProperty(name, `${String(value)}px`);
    this.element.classList.toggle("narrow", !size.isWide);
    this.element.classList.toggle("stacked", size.isStacked);
    this.element.setAttribute("aria-rowcount", String(this.#rows.length + 1));
    this.element.setAttribute("aria-colcount", String(this.#columns.length + 1));
    this.element.setAttribute("aria-activedescendant", `cell${String(this.#cursor.row)}_${String(this.#cursor.column)}`);

    const first = this.#first();
    const clusters = this.#columns.slice(first.column, first.column + columns);
    const head = clusters.map((name, index) => this.#head(name, first.column + index));
    const body = this.#rows.slice(first.row, first.row + rows).map((row, index) => this.#row(row, first.row + index, clusters, first.column));
    const range = clusters.length < this.#columns.length && `Clusters ${count(first.column + 1)}–${count(first.column + clusters.length)} of ${count(this.#columns.length)} ⇆`;
    const corner = this.#cell("div.lead", "columnheader", -1, -1, h("span", {}, "Workload"), range && h("span", {}, range));
    fill(this.#window, h("div.head", { role: "row", "aria-rowindex": 1 }, corner, head), body);
    for (const link of this.#window.querySelectorAll("a")) link.tabIndex = -1;
  }

  /** @param {string} name @param {string} role @param {number} row @param {number} column @param {Child[]} children */
  #cell(name, role, row, column, ...children) {
    const isCurrent = row === this.#cursor.row && column === this.#cursor.column;
    return h(isCurrent ? `${name}.current` : name, { role, id: `cell${String(row)}_${String(column)}`, "aria-colindex": column + 2 }, children);
  }

  /** @param {string} name @param {number} column */
  #head(name, column) {
    const state = fleet.clusters.get(name)?.state ?? "Unknown";
    const link = h("a", { href: clusterAddress(name), title: `${name}: ${state}`, "data-state": state === "Ready" ? undefined : state },
      heading(name).lines.map((line, index) => h("span", {}, index === 0 && state !== "Ready" && state !== "Unknown" && `${SIGNS[state]} `, line)));
    return this.#cell("div.cell", "columnheader", -1, column, link);
  }

  /** @param {Row} row @param {number} index @param {string[]} clusters @param {number} firstColumn */
  #row(row, index, clusters, firstColumn) {
    const cells = clusters.map((cluster, offset) => {
      const state = stateOn(row, cluster);
      const label = state && `${fullName(row.template)} on ${cluster}: ${state}`;
      const link = state && h("a", { href: workloadAddress(row.template), "data-state": state, title: label, "aria-label": label }, SIGNS[state], h("span.word", {}, state));
      return this.#cell("div.cell", "gridcell", index, firstColumn + offset, link);
    });
    const notices = row.notices?.map(({ reason }) => reason).join(", ");
    const lead = this.#cell("div.lead", "rowheader", index, -1,
      workloadLink(row.template),
      notices && h("span.flag", { title: notices, "aria-label": notices }, "⚑"),
      h("span.muted", { title: row.message }, `${count(row.ready)}/${count(row.targets)}`),
      badge(row.state));
    return h("div.row", { role: "row", "aria-rowindex": index + 2 }, lead, cells);
  }
}
