// The segments of a program in order, each as wide as its forecast time.

const MOST_STRETCHES = 100;
const LABELLED_SHARE = 0.08;

/** The segments, with runs of slivers merged if there are too many to draw. */
function stretchesOf(program) {
  if (program.segments.length <= MOST_STRETCHES) {
    return program.segments;
  }
  const sliver = (2 * program.ms) / MOST_STRETCHES;
  const stretches = [];
  for (const segment of program.segments) {
    const last = stretches.at(-1);
    if (last && last.ms < sliver && segment.ms < sliver) {
      Object.assign(last, { unit: "mixed", last: segment.last, ms: last.ms + segment.ms });
    } else {
      stretches.push({ ...segment });
    }
  }
  return stretches;
}

function stretchButton(program, stretch, showOps) {
  const share = stretch.ms / (program.ms || 1);
  const label = `${UNIT_NAMES[stretch.unit] ?? "ANE and CPU"} ${formatTime(stretch.ms)}`;
  const { first, last } = stretch;
  const ops = first === last ? `op ${first}` : `ops ${first} to ${last}`;
  const holds = (op) =>
    op.index >= first && op.index <= last && [op.unit, "mixed"].includes(stretch.unit);
  const attributes = {
    style: `flex-grow: ${1000 * share}`,
    title: `${label}, ${ops}`,
    "aria-label": `${label}, ${ops}`,
    onclick: () => showOps(program, ops, holds),
  };
  const isLabelled = share >= LABELLED_SHARE && stretch.unit !== "mixed";
  return el(`button.${stretch.unit}`, attributes, isLabelled && label);
}

function timelineCard(program, showOps) {
  const times = Object.keys(UNIT_NAMES)
    .map((unit) => [unit, sum(program.segments, (s) => (s.unit === unit ? s.ms : 0))])
    .filter(([, ms]) => ms > 0);
  const memory = ["weight", "input", "output", "state"]
    .filter((kind) => program[`${kind}_bytes`] > 0)
    .map((kind) => `${kind}s ${formatBytes(program[`${kind}_bytes`])}`);
  return el("div.card", {},
    el("div.bar", {},
      el("h3", {}, program.name),
      el("span", {}, `about ${formatTime(program.ms)}`),
      el("span.muted", {}, `${opsOnAne(program)} of ${counted(program.ops.length, "op")} ` +
        `on the Neural Engine, ${counted(program.segments.length, "segment")}`)),
    el("div.timeline", {}, stretchesOf(program).map((s) => stretchButton(program, s, showOps))),
    el("div.bar", {},
      times.map(([unit, ms]) => el("span", {}, unitBadge(unit), ` ${formatTime(ms)}`)),
      el("span.muted", {}, memory.join(", "))));
}

