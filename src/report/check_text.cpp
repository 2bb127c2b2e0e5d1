#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "report/check_report.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// The longest lists that are spelt out; the JSON and the page have the rest.
constexpr size_t kMostSegments = 8;
constexpr size_t kMostPrograms = 6;
constexpr size_t kMostDifferences = 12;

std::string time_with_range(double ms, double low, double high) {
  const std::string middle = roughly(ms);
  return middle.starts_with("under")
             ? middle
             : fmt::format("{} ({} to {})", middle, format_ms(low), format_ms(high));
}

/// One character for each equal slice of the time, by the unit that it is spent on. While there
/// are few segments, even the shortest gets one.
void print_timeline(const Forecast& forecast, Terminal& out) {
  constexpr int kCells = 56;
  constexpr std::array kMarks = {'#', '.', '+'};
  const int least = std::ssize(forecast.segments) <= kCells / 4 ? 1 : 0;
  const int shared = kCells - least * static_cast<int>(forecast.segments.size());
  out.add("  [");
  double elapsed = 0;
  int cells = 0;
  for (const Segment& segment : forecast.segments) {
    elapsed += segment.ms;
    const double share = std::min(1.0, elapsed / std::max(forecast.ms, 1e-9));
    const int end = std::max(cells, static_cast<int>(std::lround(shared * share)));
    if (const int length = least + end - cells; length > 0) {
      out.add(std::string(length, kMarks[static_cast<size_t>(segment.unit)]),
              segment.unit == Unit::Ane ? Tint::Green : Tint::Yellow);
    }
    cells = end;
  }
  out.add("] ").line("# ANE . CPU", Tint::Dim);
  if (forecast.segments.size() > kMostSegments) {
    out.paragraph(fmt::format("{} segments, with {} on the CPU", forecast.segments.size(),
                              format_ms(forecast.ms_on(Unit::Cpu))),
                  2);
  } else {
    out.paragraph(join(forecast.segments, ", ",
                       [](const Segment& segment) {
                         return fmt::format("{} {}", segment.unit == Unit::Ane ? "ANE" : "CPU",
                                            format_ms(segment.ms));
                       }),
                  2);
  }
}

/// Why the ops that take most of the time are off the Neural Engine, for a program that all are.
std::string main_reason(const ProgramReport& program) {
  std::map<std::string_view, double> times;
  for (const OpReport& op : program.ops) {
    times[op.forecast.reason] += op.forecast.ms;
  }
  const auto longest =
      std::ranges::max_element(times, {}, [](const auto& time) { return time.second; });
  return fmt::format("{}: {}", times.size() > 1 ? "mostly" : "why", longest->first);
}

void print_program(const ProgramReport& program, Terminal& out) {
  const Forecast& forecast = program.forecast;
  const int on_ane = program.ops_on(Unit::Ane);
  out.add(program.name, Tint::Bold).add(": ");
  out.paragraph(fmt::format("{}, {} of {} on the Neural Engine",
                            time_with_range(forecast.ms, forecast.ms_low, forecast.ms_high), on_ane,
                            counted(std::ssize(program.ops), "op")),
                2);
  if (forecast.segments.size() > 1) {
    print_timeline(forecast, out);
  } else if (on_ane == 0 && !program.ops.empty()) {
    out.paragraph(main_reason(program), 2);
  }
  const auto bytes = [](int64_t count) { return format_bytes(static_cast<double>(count)); };
  out.paragraph(
      fmt::format("weights {}, inputs {}, outputs {}{}", bytes(forecast.weight_bytes),
                  bytes(forecast.input_bytes), bytes(forecast.output_bytes),
                  forecast.state_bytes > 0 ? ", state " + bytes(forecast.state_bytes) : ""),
      2);
}

void print_programs(const std::vector<ProgramReport>& programs, Terminal& out) {
  std::vector<double> times;
  std::ranges::transform(programs, std::back_inserter(times),
                         [](const ProgramReport& program) { return program.forecast.ms; });
  std::ranges::sort(times, std::greater());
  const double shortest = times[std::min(times.size(), kMostPrograms) - 1];
  size_t printed = 0;
  for (const ProgramReport& program : programs) {
    if (program.forecast.ms >= shortest && printed < kMostPrograms) {
      print_program(program, out);
      ++printed;
    }
  }
  if (printed < programs.size()) {
    out.paragraph(fmt::format("and {} of at most {} each",
                              counted(programs.size() - printed, "more program"),
                              format_ms(shortest)));
  }
}

void print_method(const MethodForecast& method, Terminal& out) {
  constexpr double kWorthSaying = 0.01;
  std::vector<std::string> parts = {counted(method.core_ml_calls, "Core ML call")};
  if (method.host_kernels > 0) {
    parts.push_back(fmt::format("{} in {}", format_ms(method.host_ms),
                                counted(method.host_kernels, "portable kernel")));
  }
  if (method.boundary_ms >= kWorthSaying) {
    parts.push_back(format_ms(method.boundary_ms) + " converting dtypes");
  }
  out.add("method " + method.name, Tint::Bold).add(": ");
  out.paragraph(fmt::format("{}, with {}",
                            time_with_range(method.ms, method.ms_low, method.ms_high), join(parts)),
                2);
}

void print_forecast(const CheckReport& report, Terminal& out) {
  const Target& target = report.programs.front().target;
  out.line().line(
      fmt::format("Forecast for {}, {}{}, {}", report.chip->title, os_name(target.os, *report.chip),
                  target.or_later ? " or later" : "", name_of(target.units)),
      Tint::Bold);
  print_programs(report.programs, out);
  for (const MethodForecast& method : report.methods) {
    print_method(method, out);
  }
  std::set<std::string> caveats;
  for (const ProgramReport& program : report.programs) {
    caveats.insert(program.forecast.caveats.begin(), program.forecast.caveats.end());
  }
  for (const std::string& caveat : caveats) {
    out.paragraph(caveat);
  }
}

std::string verdict_on(Unit unit, std::optional<bool> is_supported) {
  if (unit == Unit::Ane || !is_supported) {
    return std::string(name_of(unit));
  }
  return fmt::format("{} ({})", name_of(unit), *is_supported ? "eligible" : "not eligible");
}

void print_plan(const ProgramReport& program, Terminal& out) {
  const auto recorded = std::ranges::count_if(
      program.ops, [](const OpReport& op) { return op.recorded.has_value(); });
  const size_t differing = std::ranges::count_if(program.ops, &OpReport::differs_from_plan);
  out.line().line(fmt::format("Recorded plan of {}{}{}", program.name,
                              program.recorded_on->empty() ? "" : " on ", *program.recorded_on),
                  Tint::Bold);
  const auto absent = std::ssize(program.ops) - recorded;
  out.paragraph(fmt::format(
      "The forecast agrees on {} of {}{}.", recorded - differing, counted(recorded, "op"),
      absent > 0 ? fmt::format("; the plan does not have the other {}", absent) : ""));
  size_t printed = 0;
  for (const OpReport& op : program.ops) {
    if (op.differs_from_plan() && printed++ < kMostDifferences) {
      out.paragraph(fmt::format("op {} {} `{}`: forecast {}, recorded {}", op.index, op.type,
                                op.output, verdict_on(op.forecast.unit, op.forecast.support.runs),
                                verdict_on(op.recorded->unit, op.recorded->ane_supported)),
                    2);
    }
  }
  if (differing > kMostDifferences) {
    out.paragraph(fmt::format("and {} more, which --format json and --html list",
                              differing - kMostDifferences),
                  2);
  }
}

/// The options that ask for the report's chip and OS, where those are not the defaults.
std::string target_options(const CheckReport& report) {
  const Target& target = report.programs.at(0).target;
  return (report.chip == Target().chip ? "" : fmt::format(" --device {}", report.chip->name)) +
         (target.or_later ? "" : " --os " + os_name(target.os, *report.chip));
}

/// Prints a cause that several programs share once, for the first of them.
void print_findings(const CheckReport& report, Terminal& out) {
  const auto cause = [](const Finding& finding) {
    const std::string_view type =
        finding.op_types.empty() ? std::string_view() : finding.op_types.begin()->first;
    return std::tuple(finding.rule->id, finding.severity, finding.effect, type);
  };
  std::map<decltype(cause(Finding())), std::vector<const Finding*>> groups;
  for (const Finding& finding : report.findings) {
    if (!finding.is_accepted) {
      groups[cause(finding)].push_back(&finding);
    }
  }
  for (const Finding& finding : report.findings) {
    const std::vector<const Finding*>& group = groups[cause(finding)];
    if (finding.is_accepted || finding.site.name != group[0]->site.name) {
      continue;
    }
    print_finding(finding, report.programs.size() > 1, out.line());
    std::set<std::string_view> others;
    for (const Finding* other : group) {
      others.insert(other->site.name);
    }
    others.erase(finding.site.name);
    if (!others.empty()) {
      out.paragraph(fmt::format("Also in {}.", others.size() > kMostPrograms
                                                   ? counted(others.size(), "more program")
                                                   : join(others)),
                    2);
    }
  }
}

}  // namespace

Tint tint_of(Severity severity) {
  constexpr std::array kTints = {Tint::Red, Tint::Yellow, Tint::Cyan};
  return kTints[static_cast<size_t>(severity)];
}

void print_finding(const Finding& finding, bool names_program, Terminal& out) {
  out.add(name_of(finding.severity), tint_of(finding.severity))
      .add(" ")
      .add(finding.rule->id, Tint::Bold);
  out.line(fmt::format("  {}, {}{}", name_of(finding.effect), name_of(finding.evidence),
                       names_program ? ", in " + finding.site.name : ""),
           Tint::Dim);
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
  out.paragraph(
      *finding.repair <= RepairGrade::Rounding
          ? fmt::format("Remedy: `aneroid fix` repairs it ({}). {}", grade, finding.remedy)
          : fmt::format("Remedy: `aneroid fix --allow {}` repairs it. {}", grade, finding.remedy),
      2);
}

std::string count_findings(const CheckReport& report) {
  std::vector<std::string> parts;
  for (const Severity severity : {Severity::Error, Severity::Warning, Severity::Note}) {
    if (report.count(severity) > 0) {
      parts.push_back(counted(report.count(severity), name_of(severity)));
    }
  }
  if (const auto accepted = std::ranges::count_if(report.findings, &Finding::is_accepted);
      accepted > 0) {
    return fmt::format("{} ({} accepted by the baseline)", join(parts), accepted);
  }
  return parts.empty() ? "no findings" : join(parts);
}

std::string budget_sentence(const CheckReport& report) {
  const CallTime& call = report.slowest_call;
  return fmt::format("`{}` is forecast to take {}, {} the budget of {:g} ms.", call.name,
                     time_with_range(call.ms, call.ms_low, call.ms_high),
                     report.is_over_budget() ? "over" : "within", *report.budget_ms);
}

std::string next_command(const CheckReport& report) {
  const auto is_open = [](const Finding& finding) {
    return finding.severity != Severity::Note && !finding.is_accepted;
  };
  const bool is_repairable = std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return is_open(finding) && finding.repair && *finding.repair <= RepairGrade::Rounding;
  });
  if (is_repairable && report.has_weights) {
    return fmt::format("aneroid fix {} -o fixed.{}{}", shell_quoted(report.path),
                       report.format == "pte" ? "pte" : "mlpackage", target_options(report));
  }
  const auto first = std::ranges::find_if(report.findings, is_open);
  return first == report.findings.end() ? "" : fmt::format("aneroid explain {}", first->rule->id);
}

std::string to_text(const CheckReport& report, bool colour) {
  Terminal out(colour);
  out.add(report.path, Tint::Bold).add(": ");
  const Severity worst = report.reaches(Severity::Error) ? Severity::Error : Severity::Warning;
  if (report.programs.empty()) {
    out.line("not checked", Tint::Yellow);
  } else {
    out.line(count_findings(report), report.reaches(worst) ? tint_of(worst) : Tint::Green);
  }
  print_findings(report, out);
  if (!report.programs.empty()) {
    print_forecast(report, out);
  }
  for (const std::string& sentence : report.unchecked) {
    out.paragraph(sentence);
  }
  for (const ProgramReport& program : report.programs) {
    if (program.recorded_on) {
      print_plan(program, out);
    }
  }
  if (report.budget_ms && !report.programs.empty()) {
    out.line()
        .add("Budget: ", report.is_over_budget() ? Tint::Red : Tint::Green)
        .paragraph(budget_sentence(report), 2);
  }
  if (const std::string next = next_command(report); !next.empty()) {
    out.line().add("Next: ", Tint::Bold).line(next);
  }
  return out.text();
}

}  // namespace aneroid
