// The ops of one program. Only the rows in view exist, so their number does not matter.

const ROW_HEIGHT = 28; // As --row in the style sheet.
const PAGE_ROWS = 14;

function reasonOf(op) {
  const recorded = op.recorded?.differs && `differs: recorded on ${UNIT_NAMES[op.recorded.unit]}`;
  return [recorded, op.reason].filter(Boolean).join("; ");
}

const COLUMNS = [
  { title: "op", key: (op) => op.index, isNumber: true },
  { title: "type", key: (op) => op.type },
  { title: "name", key: (op) => op.output },
  { title: "result", key: (op) => op.output_type },
  { title: "unit", key: (op) => op.unit, show: unitBadge },
  { title: "time", key: (op) => op.ms, show: formatTime, isNumber: true, largestFirst: true },
  {
    title: "weights",
    key: (op) => op.weight_bytes,
    show: (bytes) => (bytes ? formatBytes(bytes) : ""),
    isNumber: true,
    largestFirst: true,
  },
  { title: "why not on the ANE", key: reasonOf },
];

function searchTextOf(op) {
  const { index, type, output, output_type: result, unit, module, source } = op;
  const words = [index, type, output, result, `unit:${unit}`, module, formatSource(source)];
  return `${words.join(" ")} ${reasonOf(op)}`.toLowerCase();
}

class OpTable {
  constructor(program) {
    this.program = program;
    this.links = linksOf(program);
    this.texts = new Map(program.ops.map((op) => [op, searchTextOf(op)]));
    this.order = { column: 0, sign: 1 };
    this.subset = null;
    this.selected = program.ops.reduce((a, b) => (b.ms > a.ms ? b : a));
    this.element = this.build();
  }

  build() {
    this.search = el("input", {
      type: "search",
      placeholder: "Search, or unit:cpu  ( / )",
      "aria-label": "Search ops",
      oninput: () => this.refilter(),
    });
    this.status = el("span.muted", { role: "status" });
    this.clear = el("button.action", { onclick: () => this.restrict(null) });
    this.headers = COLUMNS.map((column, i) =>
      el(column.isNumber ? "div.number" : "div", { role: "columnheader" },
        el("button.plain", { onclick: () => this.sortBy(i) }, column.title)));
    this.rows = el("div.rows", { role: "rowgroup" });
    this.scroller = el("div.scroller", { tabindex: -1, onscroll: () => this.draw() }, this.rows);
    this.grid = el("div.grid",
      { role: "grid", tabindex: 0, "aria-label": "Ops", onkeydown: (event) => this.onKey(event) },
      el("div.row.head", { role: "row", "aria-rowindex": 1 }, this.headers),
      this.scroller);
    this.detail = el("div.card.detail", { id: "detail" });
    return el("section", {},
      el("h2", {}, `Ops of ${this.program.name}`),
      el("div.bar.controls", {}, this.search, this.clear, this.status),
      el("div.card.ops", {}, this.grid),
      this.detail);
  }

  /** Shows only the ops that `subset.has`, under `subset.label`; or all of them, for null. */
  restrict(subset) {
    this.subset = subset;
    this.search.value = "";
    this.refilter();
    this.grid.focus({ preventScroll: true });
  }

  sortBy(column) {
    const first = COLUMNS[column].largestFirst ? -1 : 1;
    this.order = { column, sign: column === this.order.column ? -this.order.sign : first };
    this.selected = null;
    this.refilter();
  }

  refilter() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    const { column, sign } = this.order;
    const { key } = COLUMNS[column];
    this.shown = this.program.ops
      .filter((op) => !this.subset || this.subset.has(op))
      .filter((op) => words.every((word) => this.texts.get(op).includes(word)))
      .map((op) => [key(op), op])
      .sort(([a], [b]) => sign * ((a > b) - (a < b)))
      .map(([, op]) => op);
    this.headers.forEach((header, i) => {
      const direction = sign > 0 ? "ascending" : "descending";
      header.setAttribute("aria-sort", i === column ? direction : "none");
    });
    this.status.textContent = `${this.shown.length} of ${counted(this.program.ops.length, "op")}`;
    this.clear.hidden = !this.subset;
    this.clear.textContent = `Only ${this.subset?.label} \u00d7`;
    this.grid.setAttribute("aria-rowcount", this.shown.length + 1);
    this.rows.style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.select(this.shown.includes(this.selected) ? this.selected : this.shown[0]);
  }

  select(op) {
    this.selected = op;
    const top = Math.max(this.shown.indexOf(op), 0) * ROW_HEIGHT;
    const lowest = top - (PAGE_ROWS - 1) * ROW_HEIGHT;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, lowest), top);
    this.draw();
    const actions = {
      select: (other) => this.follow(other),
      showOps: (label, ops) => this.restrict({ label, has: (other) => ops.has(other) }),
    };
    const parts = op ? opDetail(op, this.links.get(op), actions) : ["No op matches."];
    this.detail.replaceChildren(...parts);
  }

  /** Selects a neighbour, which the filters may be hiding. */
  follow(op) {
    if (!this.shown.includes(op)) {
      this.restrict(null);
    }
    this.select(op);
    this.detail.querySelector('[aria-current="true"]').focus();
  }

  draw() {
    const first = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
    const visible = this.shown.slice(first, first + PAGE_ROWS + 1);
    this.rows.replaceChildren(...visible.map((op, i) => this.row(op, first + i)));
    const position = this.shown.indexOf(this.selected);
    this.grid.setAttribute("aria-activedescendant", position < 0 ? "" : `row-${position}`);
  }

  row(op, position) {
    const cells = COLUMNS.map(({ key, show, isNumber }) =>
      el(isNumber ? "div.number" : "div", { role: "gridcell" }, (show ?? String)(key(op))));
    const attributes = {
      id: `row-${position}`,
      role: "row",
      style: `top: ${position * ROW_HEIGHT}px`,
      "aria-rowindex": position + 2,
      "aria-selected": op === this.selected,
      onclick: () => this.select(op),
    };
    return el("div.row", attributes, cells);
  }

  onKey(event) {
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE_ROWS,
      PageUp: -PAGE_ROWS,
      End: Infinity,
      Home: -Infinity,
    }[event.key];
    if (step) {
      event.preventDefault();
      const position = this.shown.indexOf(this.selected) + step;
      this.select(this.shown[Math.min(Math.max(position, 0), this.shown.length - 1)]);
    }
  }
}

