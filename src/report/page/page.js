// Puts the page together from the records that `--format json` prints.

const data = JSON.parse(document.getElementById("data").textContent);
const SEVERITY_MARKS = { error: "\u2716", warning: "\u25b2", note: "\u25cb" };

function worstSeverity(report) {
  const isOpen = (finding) => finding.severity !== "note" && !finding.accepted;
  return report.findings.find(isOpen)?.severity;
}

function opsOnAneText(report) {
  return `${sum(report.programs, opsOnAne)} of ${sum(report.programs, (p) => p.ops.length)}`;
}

function verdictSection(report) {
  const worst = worstSeverity(report);
  const first = report.programs[0];
  const system = first ? `, ${first.os}${first.or_later ? " or later" : ""}, ${first.units}` : "";
  const figure = (name, ...value) => el("div", {}, el("dt", {}, name), el("dd", {}, ...value));
  return el("header", {},
    el("p.muted", {}, el("code", {}, report.model), ` on ${report.chip}${system}`),
    el(`h1.${worst ?? "good"}`, {}, `${SEVERITY_MARKS[worst] ?? "\u2714"} ${report.verdict}`),
    report.ms !== null && el("dl.figures", {},
      figure("Forecast for a call", `${formatTime(report.ms)} `,
        el("small", {}, formatRange(report))),
      figure("Ops on the Neural Engine", opsOnAneText(report))),
    report.budget && el(report.ms > report.budget_ms ? "p.error" : "p", {}, prose(report.budget)),
    data.remarks.length > 0 && el("ul", {}, data.remarks.map((text) => el("li", {}, prose(text)))),
    report.next && el("p", {}, "Next: ", el("code", {}, report.next)));
}

function comparisonSection(shown) {
  const rows = data.reports.map((report, i) => {
    const rules = report.findings.filter((f) => f.severity !== "note").map((f) => f.rule);
    const onclick = () => {
      showReport(i);
      document.querySelector('#comparison [aria-current="true"] button').focus();
    };
    return el("tr", { "aria-current": i === shown },
      el("td", {}, el("button.plain.link", { onclick }, report.label)),
      el("td", {}, report.chip),
      el("td.number", {}, formatTime(report.ms)),
      el("td.number", {}, opsOnAneText(report)),
      el("td", {}, [...new Set(rules)].join(", ") || "none"));
  });
  const head = tableHead("model", "device", ">forecast", ">ops on the ANE", "errors and warnings");
  return el("section", { id: "comparison" },
    el("h2", {}, "Comparison"),
    el("div.card", {}, el("table", {}, head, el("tbody", {}, rows))));
}

function methodSentence(method) {
  return el("p", {}, "Method ", el("code", {}, method.name),
    `: about ${formatTime(method.ms)}, of which ${formatTime(method.core_ml_ms)} in Core ML, ` +
    `${formatTime(method.host_ms)} in portable kernels and ` +
    `${formatTime(method.boundary_ms)} converting dtypes.`);
}

function planSentence(program, showOps) {
  const differs = (op) => Boolean(op.recorded?.differs);
  const count = sum(program.ops, differs);
  const onclick = () => showOps(program, "those that differ from the plan", differs);
  return el("p", {},
    `The recorded plan of ${program.name} (${program.recorded_on}) differs on `,
    count ? el("button.plain.link", { onclick }, counted(count, "op")) : "no op", ".");
}

function forecastSection(report, showOps) {
  const caveats = new Set([...report.programs.flatMap((p) => p.caveats), ...report.unchecked]);
  return el("section", {},
    el("h2", {}, "Forecast"),
    report.programs.map((program) => timelineCard(program, showOps)),
    report.methods.map(methodSentence),
    report.programs.filter((p) => p.recorded_on !== null).map((p) => planSentence(p, showOps)),
    el("p.muted", {}, prose(["Times are forecasts, not measurements.", ...caveats].join(" "))));
}

function repairSentence(grade) {
  const isDefault = grade === "exact" || grade === "rounding";
  return isDefault ? `\`aneroid fix\` repairs it (${grade}). `
    : `\`aneroid fix --allow ${grade}\` repairs it. `;
}

function findingCard(report, finding, showOps) {
  const rule = data.rules[finding.rule];
  const program = report.programs.find(({ name }) => name === finding.program);
  const indices = new Set(finding.ops);
  const count = sum(program.ops, (op) => indices.has(op.index));
  const onclick = () => showOps(program, finding.rule, (op) => indices.has(op.index));
  const facts = [finding.rule, finding.effect, finding.evidence];
  if (report.programs.length > 1) {
    facts.push(`in ${finding.program}`);
  }
  if (finding.accepted) {
    facts.push("accepted by the baseline");
  }
  const link = (href) => el("li", {}, el("a", { href, target: "_blank", rel: "noreferrer" }, href));
  return el(`article.card.finding.${finding.severity}`, {},
    el("div.bar", {},
      el("span.severity", {}, `${SEVERITY_MARKS[finding.severity]} ${finding.severity}`),
      el("h3", {}, prose(rule.title)),
      count > 0 && el("button.action", { onclick }, `Show ${counted(count, "op")}`)),
    el("p", {}, prose(finding.message)),
    finding.source && el("p", {}, "At ", el("code", {}, formatSource(finding.source))),
    el("p", {}, el("strong", {}, "Remedy: "),
      prose((finding.repair ? repairSentence(finding.repair) : "") + finding.remedy)),
    el("details", {},
      el("summary", {}, facts.join(" \u00b7 ")),
      el("p", {}, prose(rule.explanation)),
      el("ul", {}, rule.sources.map(link))));
}

/** The groups and the op table, of one program at a time. */
class ProgramView {
  constructor(report) {
    this.programs = report.programs.filter((program) => program.ops.length > 0);
    this.showOps = this.showOps.bind(this);
    this.body = el("div", {});
    const names = this.programs.map(({ name }) => name);
    this.menu = menu("Program", names, (i) => this.open(this.programs[i]));
    this.element = el("div", {}, names.length > 1 && el("h2", {}, this.menu), this.body);
  }

  open(program) {
    if (program && program !== this.table?.program) {
      this.menu.querySelector("select").selectedIndex = this.programs.indexOf(program);
      this.table = new OpTable(program);
      this.body.replaceChildren(groupsSection(program, this.showOps), this.table.element);
      this.table.refilter();
    }
  }

  showOps(program, label, has) {
    this.open(program);
    this.table.restrict({ label, has });
    this.table.element.scrollIntoView();
  }
}

function showReport(index) {
  const report = data.reports[index];
  const view = new ProgramView(report);
  document.title = `${report.label}: ${report.verdict}`;
  document.getElementById("report").replaceChildren(el("div", {},
    verdictSection(report),
    data.reports.length > 1 && comparisonSection(index),
    data.layers.length > 0 && compressionSection(data.layers),
    forecastSection(report, view.showOps),
    report.findings.length > 0 && el("section", {},
      el("h2", {}, "Findings"),
      report.findings.map((finding) => findingCard(report, finding, view.showOps))),
    view.element));
  view.open(view.programs[0]);
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector('input[type="search"]');
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

showReport(data.shown);
