#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "report/check_report.h"
#include "support/text.h"

namespace aneroid {
namespace {

Tint tint_of(Severity severity) {
  constexpr std::array kTints = {Tint::Red, Tint::Yellow, Tint::Cyan};
  return kTints[static_cast<size_t>(severity)];
}

/// One character for each equal slice of the time, by the unit that it is spent on.
void print_timeline(const Forecast& forecast, Terminal& out) {
  constexpr int kCells = 56;
  constexpr std::array kMarks = {'#', '.', '+'};
  out.add("  [");
  double elapsed = 0;
  int cells = 0;
  for (const Segment& segment : forecast.segments) {
    elapsed += segment.ms;
    const int end = static_cast<int>(std::lround(kCells * std::min(1.0, elapsed / std::max(forecast.ms, 1e-9))));
    out.add(std::string(std::max(end - cells, 0), kMarks[static_cast<size_t>(segment.unit)]),
            segment.unit == Unit::Ane ? Tint::Green : Tint::Yellow);
    cells = std::max(cells, end);
  }
  out.add("] ").line(forecast.ms_on(Unit::Gpu) > 0 ? "# ANE . CPU + GPU" : "# ANE . CPU", Tint::Dim);
}

void print_program(const ProgramReport& program, Terminal& out) {
  constexpr size_t kMostSegments = 8;
  const Forecast& forecast = program.forecast;
  const auto on_ane = std::ranges::count(program.ops, Unit::Ane, [](const OpReport& op) { return op.forecast.unit; });
  out.add(program.name, Tint::Bold).add(": ").paragraph(
      fmt::format("about {} ({} to {}), {} of {} on the Neural Engine", format_ms(forecast.ms), format_ms(forecast.ms_low),
                  format_ms(forecast.ms_high), on_ane, counted(std::ssize(program.ops), "op")), 2);
  if (forecast.segments.size() > 1) {
    print_timeline(forecast, out);
  }
  if (forecast.segments.size() > kMostSegments) {
    out.paragraph(fmt::format("{} segments, with {} on the CPU", forecast.segments.size(), format_ms(forecast.ms_on(Unit::Cpu))), 2);
  } else if (forecast.segments.size() > 1) {
    out.paragraph(join(forecast.segments, ", ", [](const Segment& segment) {
      return fmt::format("{} {}", name_of(segment.unit), format_ms(segment.ms));
    }), 2);
  }
  const auto bytes = [](int64_t count) { return format_bytes(static_cast<double>(count)); };
  out.paragraph(fmt::format("weights {}, inputs {}, outputs {}, state {}", bytes(forecast.weight_bytes), bytes(forecast.input_bytes),
                            bytes(forecast.output_bytes), bytes(forecast.state_bytes)), 2);
}

void print_method(const MethodForecast& method, Terminal& out) {
  out.add("method " + method.name, Tint::Bold).add(": ").paragraph(
      fmt::format("about {}, with {} in the delegate's copies and {} in {}", format_ms(method.ms), format_ms(method.boundary_ms),
                  format_ms(method.host_ms), counted(method.host_kernels, "portable kernel")), 2);
}

void print_forecast(const CheckReport& report, Terminal& out) {
  const Target& target = report.programs.front().target;
  out.line().line(fmt::format("Forecast for {}, {}{}, {}", report.chip->title, os_name(target.os, *report.chip),
                              target.or_later ? " or later" : "", name_of(target.units)), Tint::Bold);
  std::set<std::string> caveats;
  for (const ProgramReport& program : report.programs) {
    print_program(program, out);
    caveats.insert(program.forecast.caveats.begin(), program.forecast.caveats.end());
  }
  for (const MethodForecast& method : report.methods) {
    print_method(method, out);
  }
  for (const std::string& caveat : caveats) {
    out.paragraph(caveat);
  }
}

void print_next_command(const CheckReport& report, Terminal& out) {
  const auto repairable = std::ranges::find_if(report.findings, [](const Finding& finding) {
    return finding.severity != Severity::Note && finding.repair && *finding.repair <= RepairGrade::Rounding;
  });
  if (repairable != report.findings.end()) {
    out.line().add("Next: ", Tint::Bold).line(fmt::format("aneroid fix {} -o fixed.{}", shell_quoted(report.path),
                                                         report.format == "pte" ? "pte" : "mlpackage"));
  } else if (report.reaches(Severity::Warning)) {
    out.line().add("Next: ", Tint::Bold).line(fmt::format("aneroid explain {}", report.findings[0].rule->id));
  }
}

}  // namespace

void print_finding(const Finding& finding, bool names_program, Terminal& out) {
  out.add(name_of(finding.severity), tint_of(finding.severity)).add(" ").add(finding.rule->id, Tint::Bold);
  out.line(fmt::format("  {}, {}{}", name_of(finding.effect), name_of(finding.evidence),
                       names_program ? ", in " + finding.site.name : ""), Tint::Dim);
  out.paragraph(finding.message, 2);
  if (finding.source) {
    out.line(fmt::format("  at {}:{}", finding.source->file, finding.source->line));
  }
  if (finding.severity == Severity::Note) {
    return;
  }
  if (!finding.repair) {
    out.paragraph("Remedy: " + finding.remedy, 2);
    return;
  }
  const std::string_view grade = name_of(*finding.repair);
  out.paragraph(*finding.repair <= RepairGrade::Rounding
                    ? fmt::format("Remedy: `aneroid fix` repairs it ({}). {}", grade, finding.remedy)
                    : fmt::format("Remedy: `aneroid fix --allow {}` repairs it. {}", grade, finding.remedy), 2);
}

std::string count_findings(const CheckReport& report) {
  std::vector<std::string> parts;
  for (const Severity severity : {Severity::Error, Severity::Warning, Severity::Note}) {
    if (report.count(severity) > 0) {
      parts.push_back(counted(report.count(severity), name_of(severity)));
    }
  }
  return parts.empty() ? "no findings" : join(parts);
}

std::string to_text(const CheckReport& report, bool colour) {
  Terminal out(colour);
  out.add(report.path, Tint::Bold).add(": ");
  out.line(count_findings(report), report.reaches(Severity::Warning) ? tint_of(report.findings[0].severity) : Tint::Green);
  for (const Finding& finding : report.findings) {
    print_finding(finding, report.programs.size() > 1, out.line());
  }
  if (!report.programs.empty()) {
    print_forecast(report, out);
  }
  for (const std::string& sentence : report.unchecked) {
    out.paragraph(sentence);
  }
  print_next_command(report, out);
  return out.text();
}

}  // namespace aneroid
