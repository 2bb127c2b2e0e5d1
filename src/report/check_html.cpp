#include "report/check_report.h"
#include "report/json_writer.h"
#include "report/page_generated.h"
#include "support/error.h"

namespace aneroid {
namespace {

JsonRecord rules_record(std::span<const CheckReport> reports) {
  JsonRecord rules = JsonRecord::object();
  for (const CheckReport& report : reports) {
    for (const Finding& finding : report.findings) {
      const Rule& rule = *finding.rule;
      rules[std::string(rule.id)] = {
          {"title", rule.title}, {"explanation", rule.explanation}, {"sources", rule.sources}};
    }
  }
  return rules;
}

JsonRecord view_record(const CheckReport& report, const std::string& label) {
  JsonRecord record = check_record(report);
  record["label"] = label;
  record["chip"] = report.chip->title;
  record["verdict"] = count_findings(report);
  record["budget"] = report.budget_ms ? budget_sentence(report) : "";
  record["next"] = next_command(report);
  return record;
}

/// JSON that can stand in a script element: no name from a model can end that or open a comment.
std::string script_json(const JsonRecord& record) {
  std::string safe;
  for (const char c : record.dump(-1, ' ', true, JsonRecord::error_handler_t::replace)) {
    if (c == '<') {
      safe += "\\u003c";
    } else {
      safe += c;
    }
  }
  return safe;
}

void fill(std::string& page, std::string_view slot, std::string_view content) {
  const size_t at = page.find(slot);
  ANEROID_ASSERT(at != std::string::npos);
  page.replace(at, slot.size(), content);
}

}  // namespace

std::string to_html(std::span<const CheckReport> reports, const PageOptions& options) {
  ANEROID_ASSERT(options.shown >= 0 && options.shown < std::ssize(reports));
  const std::vector<std::string> names = model_names(reports);
  JsonRecord data = {
      {"shown", options.shown}, {"remarks", options.remarks}, {"rules", rules_record(reports)}};
  data["layers"] = json_array(options.layers, layer_record);
  for (size_t i = 0; i < reports.size(); ++i) {
    data["reports"].push_back(
        view_record(reports[i], i < options.labels.size() ? options.labels[i] : names[i]));
  }
  std::string page = kPageMarkup;
  fill(page, "@STYLE@", kPageStyle);
  fill(page, "@SCRIPT@", kPageScript);
  // Last, so that nothing in the data is taken for a slot.
  fill(page, "@DATA@", script_json(data));
  return page;
}

}  // namespace aneroid
