#include <algorithm>
#include <cctype>

#include "report/check_report.h"
#include "report/json_writer.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// SARIF wants a rule for each result, and a budget is not one of the catalogue's.
const Rule& budget_rule() {
  static const Rule rule{
      .id = "latency-budget",
      .title = "A call is forecast to take longer than its budget",
      .explanation = "The forecast time of the model's slowest call is above the budget given.",
      .remedy = "Repair the findings that cost time, or raise the budget.",
      .severity = Severity::Error};
  return rule;
}

/// Relative where the file is under the working folder, which code scanning takes for the checkout.
std::string uri_of(const std::string& file) {
  Path path = without_trailing_slash(Path(file).lexically_normal());
  std::error_code ignored;
  const Path relative = path.lexically_relative(std::filesystem::current_path(ignored));
  if (path.is_absolute() && is_safe_relative_path(relative.string())) {
    path = relative;
  }
  std::string uri = path.is_absolute() ? "file://" : "";
  for (const unsigned char c : path.string()) {
    const bool is_plain =
        c < 0x80 && (std::isalnum(c) != 0 || contains("/-._~", std::string(1, c)));
    uri += is_plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return uri;
}

JsonRecord text_record(std::string_view text) {
  return {{"text", text}};
}

JsonRecord location_record(const SourceLine& place) {
  return {{"physicalLocation",
           {{"artifactLocation", {{"uri", uri_of(place.file)}}},
            {"region", {{"startLine", std::max(place.line, 1)}}}}}};
}

JsonRecord rule_record(const Rule* rule) {
  JsonRecord record = {{"id", rule->id},
                       {"shortDescription", text_record(rule->title)},
                       {"fullDescription", text_record(rule->explanation)},
                       {"help", text_record(rule->remedy)},
                       {"defaultConfiguration", {{"level", name_of(rule->severity)}}}};
  if (!rule->sources.empty()) {
    record["helpUri"] = rule->sources[0];
  }
  return record;
}

/// In a message, square brackets make links and braces make placeholders.
std::string escaped(std::string_view message) {
  std::string text;
  for (const char c : message) {
    text += c == '[' || c == ']' || c == '\\' ? "\\" : "";
    text.append(c == '{' || c == '}' ? 2 : 1, c);
  }
  return text;
}

JsonRecord result_record(const CheckReport& report, const Finding& finding) {
  JsonRecord location = location_record(finding.source.value_or(SourceLine{report.path}));
  location["logicalLocations"] =
      JsonRecord::array({{{"name", finding.site.name}, {"kind", "function"}}});
  const std::string message = fmt::format("{} on {}: {} {}", file_name(report.path),
                                          report.chip->title, finding.message, finding.remedy);
  JsonRecord properties = finding_record(finding);
  for (const char* repeated : {"rule", "severity", "message", "remedy", "source", "accepted"}) {
    properties.erase(repeated);
  }
  properties["model"] = report.path;
  properties["device"] = report.chip->name;
  JsonRecord record = {{"ruleId", finding.rule->id},
                       {"level", name_of(finding.severity)},
                       {"message", text_record(escaped(message))},
                       {"locations", JsonRecord::array({location})},
                       {"properties", properties}};
  if (report.has_baseline) {
    record["baselineState"] = finding.is_accepted ? "unchanged" : "new";
  }
  return record;
}

Finding budget_finding(const CheckReport& report) {
  return {.rule = &budget_rule(),
          .severity = Severity::Error,
          .site = {.name = report.slowest_call.name},
          .message = budget_sentence(report),
          .remedy = std::string(budget_rule().remedy),
          .cost_ms = report.slowest_call.ms - *report.budget_ms};
}

/// Says what was not checked, which is no result.
JsonRecord invocation_record(std::span<const CheckReport> reports) {
  JsonRecord notices = JsonRecord::array();
  for (const CheckReport& report : reports) {
    for (const std::string& sentence : report.unchecked) {
      notices.push_back(
          {{"level", "warning"},
           {"message", text_record(escaped(file_name(report.path) + ": " + sentence))}});
    }
  }
  return {{"executionSuccessful", true}, {"toolExecutionNotifications", notices}};
}

}  // namespace

std::string to_sarif(std::span<const CheckReport> reports) {
  std::vector<const Rule*> rules;
  JsonRecord results = JsonRecord::array();
  const auto add = [&](const CheckReport& report, const Finding& finding) {
    if (std::ranges::count(rules, finding.rule) == 0) {
      rules.push_back(finding.rule);
    }
    results.push_back(result_record(report, finding));
  };
  for (const CheckReport& report : reports) {
    for (const Finding& finding : report.findings) {
      add(report, finding);
    }
    if (report.is_over_budget()) {
      add(report, budget_finding(report));
    }
  }
  const JsonRecord driver = {
      {"name", "Aneroid"}, {"version", ANEROID_VERSION}, {"rules", json_array(rules, rule_record)}};
  const JsonRecord run = {{"tool", {{"driver", driver}}},
                          {"invocations", JsonRecord::array({invocation_record(reports)})},
                          {"results", results}};
  return json_text({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                    {"version", "2.1.0"},
                    {"runs", JsonRecord::array({run})}});
}

}  // namespace aneroid
