// Building blocks. Text only ever enters the page as text nodes, so no name can become markup.

const UNIT_NAMES = { ane: "ANE", cpu: "CPU", gpu: "GPU" };

/** An element. `tag` may carry classes, as in "p.muted"; "on..." attributes are listeners. */
function el(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) {
      element.addEventListener(key.slice(2), value);
    } else {
      element.setAttribute(key, value);
    }
  }
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

/** A sentence from a report, with what it puts in backticks as code. */
function prose(text) {
  return text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));
}

function unitBadge(unit) {
  return el(`span.unit.${unit}`, {}, UNIT_NAMES[unit]);
}

/** A labelled menu that calls `choose` with the index of a name. */
function menu(label, names, choose) {
  const options = names.map((name) => el("option", {}, name));
  const onchange = (event) => choose(event.target.selectedIndex);
  return el("label", {}, `${label} `, el("select", { onchange }, options));
}

/** A table's head. A title that starts with ">" is that of a column of numbers. */
function tableHead(...titles) {
  const cell = (title) => el(title[0] === ">" ? "th.number" : "th", {}, title.replace(">", ""));
  return el("thead", {}, el("tr", {}, titles.map(cell)));
}

/** Two figures, which is all that a forecast is good for. */
function formatTime(ms) {
  if (ms === 0 || ms >= 0.1) {
    return `${Number(ms.toPrecision(2))} ms`;
  }
  return ms < 0.001 ? "<1 \u00b5s" : `${Number((ms * 1000).toPrecision(2))} \u00b5s`;
}

function formatRange(timed) {
  return `${formatTime(timed.ms_low)} to ${formatTime(timed.ms_high)}`;
}

function formatBytes(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const step = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), units.length - 1);
  return `${Number((bytes / 1000 ** step).toPrecision(3))} ${units[step]}`;
}

function formatSource(source) {
  return source ? `${source.file}:${source.line}` : "";
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function sum(items, measure) {
  return items.reduce((total, item) => total + measure(item), 0);
}

function opsOnAne(program) {
  return sum(program.ops, (op) => op.unit === "ane");
}

