#include "tasks/plan.h"

#include <algorithm>

#include "formats/json.h"
#include "support/text.h"

namespace aneroid {
namespace {

std::string text_of(const Json& record, const std::string& key) {
  const Json& value = member(record, key);
  return value.is_null() ? "" : value.get<std::string>();
}

Unit unit_named(const std::string& name) {
  for (const Unit unit : {Unit::Ane, Unit::Cpu, Unit::Gpu}) {
    if (name_of(unit) == name) {
      return unit;
    }
  }
  fail("`preferred` is '{}', and not ane, cpu or gpu", name);
}

RecordedPlan parse_plan(std::string_view text) {
  const Json record = parse_json(text);
  const Json& ops = member(record, "ops");
  require(ops.is_array(), "it has no list of `ops`");
  RecordedPlan plan{.model = file_name(text_of(record, "file")),
                    .program = text_of(record, "program"),
                    .device = text_of(record, "chip"),
                    .os = text_of(record, "os"),
                    .units = text_of(record, "units")};
  for (const Json& op : ops) {
    const Json& supported = member(op, "ane_supported");
    plan.ops[op.at("output").get<std::string>()] = {
        supported.is_null() ? std::nullopt : std::optional(supported.get<bool>()),
        unit_named(op.at("preferred").get<std::string>())};
  }
  return plan;
}

}  // namespace

std::vector<RecordedPlan> read_plans(const Path& path) {
  return with_context(path.string(), [&] {
    const Bytes file = map_file(path);
    std::vector<std::string_view> records = split(file.view(), '\n');
    std::erase(records, "\r");
    require(!records.empty(), "the file is empty");
    if (!Json::accept(records[0])) {
      records = {file.view()};  // One object, laid out over several lines.
    }
    std::vector<RecordedPlan> plans;
    for (const std::string_view record : records) {
      const std::string what = fmt::format("plan {}", plans.size() + 1);
      plans.push_back(reading_json(what, [&] { return parse_plan(record); }));
    }
    return plans;
  });
}

std::vector<RecordedPlan> plans_for(std::vector<RecordedPlan> plans, const Path& model,
                                    const std::string& device) {
  const auto keep = [&](std::string RecordedPlan::* field, const std::string& value) {
    std::erase_if(plans, [&](const RecordedPlan& plan) { return plan.*field != value; });
  };
  if (std::ranges::count(plans, plans.at(0).model, &RecordedPlan::model) != std::ssize(plans)) {
    keep(&RecordedPlan::model, file_name(model));
    require(!plans.empty(), "none of its plans is for a file called {}", file_name(model));
  }
  const bool has_device = std::ranges::count(plans, device, &RecordedPlan::device) > 0;
  const std::string chosen = has_device ? device : plans[0].device;
  keep(&RecordedPlan::device, chosen);
  return plans;
}

}  // namespace aneroid
