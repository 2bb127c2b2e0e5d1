#include "report/inspect_report.h"

#include <algorithm>
#include <span>

#include "report/json_writer.h"
#include "report/terminal.h"
#include "support/text.h"

namespace aneroid {
namespace {

void print_ports(std::string_view role, const std::vector<PortSummary>& ports, Terminal& out) {
  for (const PortSummary& port : ports) {
    out.add(fmt::format("  {:8}", role), Tint::Dim);
    std::vector<std::string> facts = {port.type, port.shapes, port.kind};
    std::erase(facts, "");
    out.paragraph(fmt::format("{}: {}{}{}", port.name, join(facts),
                              port.description.empty() ? "" : ". ", port.description),
                  10);
  }
}

void print_labels(const std::vector<std::string>& labels, Terminal& out) {
  constexpr size_t kShown = 3;
  if (!labels.empty()) {
    out.add(fmt::format("  {:8}", "labels"), Tint::Dim);
    out.paragraph(fmt::format("{}: {}{}", labels.size(),
                              join(std::span(labels).first(std::min(labels.size(), kShown)), "; "),
                              labels.size() > kShown ? "; ..." : ""),
                  10);
  }
}

void print_metadata(const std::map<std::string, std::string>& metadata, Terminal& out) {
  constexpr size_t kLongest = 400;
  if (!metadata.empty()) {
    out.line().line("metadata", Tint::Bold);
  }
  for (const auto& [key, value] : metadata) {
    const std::string size =
        fmt::format("({}; --format json has it)", format_bytes(static_cast<double>(value.size())));
    out.add("  ").paragraph(fmt::format("{}: {}", key, value.size() > kLongest ? size : value), 4);
  }
}

/// The most frequent first.
void print_counts(std::string_view role, const std::map<std::string, int>& counts, Terminal& out) {
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int>::second);
  if (!sorted.empty()) {
    out.add(fmt::format("  {:8}", role), Tint::Dim);
    out.paragraph(
        join(sorted, ", ", [](const auto& c) { return fmt::format("{} {}", c.second, c.first); }),
        10);
  }
}

JsonRecord ports_record(const std::vector<PortSummary>& ports) {
  return json_array(ports, [](const PortSummary& port) {
    return JsonRecord{{"name", port.name},
                      {"type", port.type},
                      {"shapes", port.shapes},
                      {"kind", port.kind},
                      {"description", port.description}};
  });
}

JsonRecord listed_method_record(const MethodSummary& method) {
  return {{"name", method.name},
          {"inputs", ports_record(method.inputs)},
          {"outputs", ports_record(method.outputs)},
          {"delegates", method.delegates},
          {"kernels", method.kernels},
          {"planned_bytes", method.planned_bytes}};
}

JsonRecord function_record(const FunctionSummary& function) {
  return {{"name", function.name},
          {"opset", function.opset},
          {"inputs", ports_record(function.inputs)},
          {"outputs", ports_record(function.outputs)},
          {"states", ports_record(function.states)},
          {"ops", function.ops},
          {"labels", function.labels}};
}

}  // namespace

std::string to_text(const InspectReport& report, bool colour) {
  Terminal out(colour);
  out.add(report.path, Tint::Bold).add(": ");
  out.paragraph(fmt::format("{} with {}", report.format,
                            report.format == "pte"
                                ? counted(std::ssize(report.kinds), "Core ML model")
                                : "one " + join(report.kinds)));
  for (const MethodSummary& method : report.methods) {
    out.line().add("method " + method.name, Tint::Bold);
    out.line(fmt::format(", {} planned", format_bytes(static_cast<double>(method.planned_bytes))));
    print_ports("input", method.inputs, out);
    print_ports("output", method.outputs, out);
    print_counts("calls", method.delegates, out);
    print_counts("kernels", method.kernels, out);
  }
  for (const FunctionSummary& function : report.functions) {
    out.line().add("function " + function.name, Tint::Bold);
    out.line(fmt::format(", {}, {}", function.opset, counted(function.ops, "op")));
    print_ports("input", function.inputs, out);
    print_ports("state", function.states, out);
    print_ports("output", function.outputs, out);
    print_labels(function.labels, out);
  }
  print_metadata(report.metadata, out);
  if (!report.functions.empty()) {
    out.line().add("in all", Tint::Bold);
    out.line(
        fmt::format(", {} of constants", format_bytes(static_cast<double>(report.constant_bytes))));
    print_counts("ops", report.op_counts, out);
  }
  if (!report.missing_weights.empty()) {
    out.line().paragraph(report.missing_weights + ".");
  }
  return out.text();
}

std::string to_json(const InspectReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"model", report.path},
                    {"format", report.format},
                    {"kinds", report.kinds},
                    {"methods", json_array(report.methods, listed_method_record)},
                    {"functions", json_array(report.functions, function_record)},
                    {"op_counts", report.op_counts},
                    {"constant_bytes", report.constant_bytes},
                    {"missing_weights", report.missing_weights},
                    {"metadata", report.metadata}});
}

}  // namespace aneroid
