// One op in full, with the ops that feed it above and those that it feeds below.

const LEVEL_SLOTS = 4;
const SVG = "http://www.w3.org/2000/svg";

/** For each op, the ops that it reads and that read it. */
function linksOf(program) {
  const byIndex = new Map(program.ops.map((op) => [op.index, op]));
  const links = new Map(program.ops.map((op) => [op, { inputs: [], users: [] }]));
  for (const op of program.ops) {
    for (const input of op.inputs.map((index) => byIndex.get(index)).filter(Boolean)) {
      links.get(op).inputs.push(input);
      links.get(input).users.push(op);
    }
  }
  return links;
}

/** Curves between the middle and each of `count` nodes, which lie above or below. */
function edges(count, areAbove) {
  const svg = document.createElementNS(SVG, "svg");
  const attributes = { class: "edges", viewBox: "0 0 100 10", preserveAspectRatio: "none" };
  Object.entries(attributes).forEach(([key, value]) => svg.setAttribute(key, value));
  for (let i = 0; i < count; i += 1) {
    const side = 50 + ((i - (count - 1) / 2) * 100) / LEVEL_SLOTS;
    const [top, bottom] = areAbove ? [side, 50] : [50, side];
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("d", `M${top} 0C${top} 6 ${bottom} 4 ${bottom} 10`);
  }
  return svg;
}

function node(op, isCurrent, onclick) {
  return el("div", {},
    el("button.node", { onclick, title: op.output, "aria-current": isCurrent },
      el("span", {}, op.type),
      el("span", {}, unitBadge(op.unit), ` op ${op.index}`)));
}

function level(label, ops, actions) {
  const shown = ops.length > LEVEL_SLOTS ? ops.slice(0, LEVEL_SLOTS - 1) : ops;
  const showAll = () => actions.showOps(label, new Set(ops));
  return el("div.level", { role: "group", "aria-label": label },
    shown.map((op) => node(op, false, () => actions.select(op))),
    ops.length > shown.length &&
      el("div", {}, el("button.node", { onclick: showAll }, `${ops.length - shown.length} more`)));
}

function supportOf(op) {
  if (op.ane_supported === null) {
    return "unknown";
  }
  const origin = op.extrapolated ? ", extrapolated" : "";
  return `${op.ane_supported ? "yes" : "no"} (${op.evidence}${origin})`;
}

function opDetail(op, { inputs, users }, actions) {
  const facts = [
    ["Result", op.output_type],
    ["Forecast", `${formatTime(op.ms)} on the ${UNIT_NAMES[op.unit]}`],
    ["Why", op.reason],
    ["ANE can run it", supportOf(op)],
    ["Recorded on", op.recorded && UNIT_NAMES[op.recorded.unit]],
    ["Weights", op.weight_bytes && formatBytes(op.weight_bytes)],
    ["Module", op.module],
    ["Source", formatSource(op.source)],
  ].filter(([, value]) => value);
  return [
    el("div", {},
      el("h3", {}, `op ${op.index}, ${op.type}: `, el("code", {}, op.output)),
      el("dl", {}, facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]))),
    el("div.neighbours", {},
      level(`inputs of op ${op.index}`, inputs, actions),
      edges(Math.min(inputs.length, LEVEL_SLOTS), true),
      el("div.level", {}, node(op, true, () => actions.select(op))),
      edges(Math.min(users.length, LEVEL_SLOTS), false),
      level(`users of op ${op.index}`, users, actions)),
  ];
}

