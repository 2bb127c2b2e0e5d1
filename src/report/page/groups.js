// Time and weights by module, or by another key of the ops.

const FIRST_GROUPS = 12;

const GROUPINGS = [
  ["module, all layers together", (op) => op.module.replace(/(?<![^_.])\d+(?=[_.])/g, "*")],
  ["module", (op) => op.module],
  ["source line", (op) => formatSource(op.source)],
  ["op type", (op) => op.type],
];

function groupsOf(program, keyOf) {
  const groups = new Map();
  for (const op of program.ops) {
    const key = keyOf(op);
    if (!groups.has(key)) {
      groups.set(key, { key, ops: 0, ms: 0, bytes: 0, ane: 0, cpu: 0, gpu: 0 });
    }
    const group = groups.get(key);
    group.ops += 1;
    group.ms += op.ms;
    group[op.unit] += op.ms;
    group.bytes += op.weight_bytes;
  }
  return [...groups.values()].sort((a, b) => b.ms - a.ms);
}

function groupRow(group, longest, onclick) {
  const part = (unit) =>
    el(`span.${unit}`, { style: `width: ${(100 * group[unit]) / (longest || 1)}%` });
  return el("tr", {},
    el("td", {}, el("button.plain.link", { onclick }, group.key || "(none)")),
    el("td.number", {}, `${group.ops}`),
    el("td.number", {}, formatBytes(group.bytes)),
    el("td.number", {}, formatTime(group.ms)),
    el("td", { style: "width: 36%" }, el("div.share", {}, Object.keys(UNIT_NAMES).map(part))));
}

function groupsSection(program, showOps) {
  const groupings = GROUPINGS.filter(([, keyOf]) => program.ops.some(keyOf));
  const card = el("div.card", { id: "groups" });
  const show = (choice, most = FIRST_GROUPS) => {
    const [title, keyOf] = groupings[choice];
    const groups = groupsOf(program, keyOf);
    const rows = groups.slice(0, most).map((group) =>
      groupRow(group, groups[0].ms, () =>
        showOps(program, group.key || `no ${title}`, (op) => keyOf(op) === group.key)));
    const showMore = () => {
      show(choice, 10 * most);
      card.querySelectorAll("tbody button")[most].focus();
    };
    card.replaceChildren(el("div", {},
      el("table", {}, tableHead(title, ">ops", ">weights", ">forecast", ""), el("tbody", {}, rows)),
      groups.length > most &&
        el("p", {}, el("button.action", { onclick: showMore }, `More of ${groups.length}`)),
      title.startsWith("module") && el("p.muted", {}, "In a model that Aneroid did not compile, " +
        "modules are inferred from the names of weights. An op without weights then counts " +
        "towards the module that feeds it.")));
  };
  show(0);
  return el("section", {},
    el("h2", {}, `Time and weights of ${program.name}`),
    menu("By", groupings.map(([title]) => title), show),
    card);
}

