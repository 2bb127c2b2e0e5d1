#include "tasks/check_request.h"

#include <algorithm>

#include "formats/json.h"
#include "support/text.h"
#include "tasks/baseline.h"
#include "tasks/compile.h"
#include "tasks/destinations.h"
#include "tasks/open.h"
#include "tasks/source.h"

namespace aneroid {
namespace {

Severity level_named(const std::string& name) {
  require(name.empty() || name == "error" || name == "warning",
          "cannot fail on '{}'; the choices are error and warning", name);
  return name == "warning" ? Severity::Warning : Severity::Error;
}

/// Throws an Error for any name in `request` that is not known.
void validate(const CheckRequest& request) {
  options_for({.os = request.os, .units = request.units});
  std::ranges::for_each(request.devices, chip_named);
  std::ranges::for_each(request.ignore, rule_named);
  level_named(request.fail_on);
  require(request.budget_ms.value_or(1) > 0,
          "the budget must be a positive number of milliseconds");
}

std::vector<std::string> one_or_more(const Json& value) {
  return value.is_array() ? value.get<std::vector<std::string>>()
                          : std::vector{value.get<std::string>()};
}

void read_setting(const std::string& key, const Json& value, const Path& folder,
                  CheckRequest& settings) {
  if (key == "device") {
    settings.devices = one_or_more(value);
  } else if (key == "os") {
    settings.os = value.get<std::string>();
  } else if (key == "units") {
    settings.units = value.get<std::string>();
  } else if (key == "ignore") {
    settings.ignore = one_or_more(value);
  } else if (key == "fail_on") {
    settings.fail_on = value.get<std::string>();
  } else if (key == "budget_ms") {
    settings.budget_ms = value.get<double>();
  } else {
    settings.baseline = (folder / value.get<std::string>()).string();
  }
}

CheckRequest parse_settings(const Json& json, const Path& folder) {
  const std::vector<std::string> keys = {"device",  "os",        "units",   "ignore",
                                         "fail_on", "budget_ms", "baseline"};
  require(json.is_object(), "it is not a JSON object");
  CheckRequest settings;
  for (const auto& item : json.items()) {
    const std::string& key = item.key();
    require(std::ranges::count(keys, key) > 0, "there is no setting '{}'; there are {}.{}", key,
            join(keys), suggestion(key, keys));
    reading_json(fmt::format("the setting '{}'", key), [&] {
      read_setting(key, item.value(), folder, settings);
      validate(settings);
    });
  }
  return settings;
}

void add_settings(CheckRequest& request) {
  const Path path = request.config;
  const CheckRequest settings = reading_json(request.config, [&] {
    return parse_settings(parse_json(map_file(path).view()), path.parent_path());
  });
  const auto fill = [&](auto field) {
    if ((request.*field).empty()) {
      request.*field = settings.*field;
    }
  };
  // A plan says where it was recorded, and a forecast for anywhere else would not be comparable.
  if (request.plan.empty()) {
    fill(&CheckRequest::devices);
    fill(&CheckRequest::os);
    fill(&CheckRequest::units);
  }
  fill(&CheckRequest::fail_on);
  fill(&CheckRequest::baseline);
  request.budget_ms = request.budget_ms ? request.budget_ms : settings.budget_ms;
  std::ranges::copy(settings.ignore, std::back_inserter(request.ignore));
}

/// Gives `options` its plans, and their target wherever it has none of its own.
void add_plans(CheckOptions& options, const std::vector<RecordedPlan>& plans, const Model& model) {
  TargetNames& target = options.target;
  const std::string chip(target.device.empty() ? "" : chip_named(target.device).name);
  options.plans = plans_for(plans, model.path, chip);
  const RecordedPlan& plan = options.plans[0];
  target.device = target.device.empty() ? plan.device : target.device;
  target.os = target.os.empty() ? plan.os : target.os;
  target.units = target.units.empty() ? plan.units : target.units;
  options_for(target);
}

void require_safe_outputs(const CheckRequest& request) {
  if (request.write_baseline.empty() && request.html.empty()) {
    return;
  }
  Destinations destinations;
  for (const std::string& model : request.models) {
    destinations.protect(model);
  }
  for (const std::string& input :
       {request.source, request.config, request.plan, request.baseline}) {
    destinations.protect(input);
  }
  destinations.add(request.write_baseline, FileKind::Baseline);
  destinations.add(request.html, FileKind::Page);
}

void apply_baseline(const CheckRequest& request, std::vector<CheckReport>& reports) {
  std::optional<Baseline> baseline;
  if (!request.write_baseline.empty()) {
    baseline.emplace(reports).write(request.write_baseline);
  } else if (!request.baseline.empty()) {
    baseline.emplace(Path(request.baseline));
  } else {
    return;
  }
  for (CheckReport& report : reports) {
    baseline->apply(report);
  }
}

}  // namespace

std::vector<CheckReport> check_all(CheckRequest request) {
  require(!request.models.empty(), "no model was given");
  validate(request);
  if (!request.config.empty()) {
    add_settings(request);
  }
  if (!request.write_baseline.empty()) {
    request.baseline.clear();
  }
  require_safe_outputs(request);
  if (request.devices.empty()) {
    request.devices.emplace_back();
  }
  const auto plans = request.plan.empty() ? std::vector<RecordedPlan>() : read_plans(request.plan);
  const auto source =
      request.source.empty() ? std::nullopt : std::optional(read_source(request.source));
  std::vector<CheckReport> reports;
  for (const std::string& path : request.models) {
    Model model = open_model(path);
    const bool is_matched = !source || attach_source_lines(model, *source);
    for (const std::string& device : request.devices) {
      CheckOptions options{.target = {device, request.os, request.units},
                           .silenced = request.ignore,
                           .fail_on = level_named(request.fail_on),
                           .budget_ms = request.budget_ms};
      if (!plans.empty()) {
        with_context(request.plan, [&] { add_plans(options, plans, model); });
      }
      // A PyTorch program is judged as `compile` would write it.
      reports.push_back(model.source ? check(compile_unchecked(model, options.target), options)
                                     : check(model, options));
      if (!is_matched) {
        reports.back().unchecked.push_back(
            fmt::format("No op could be matched to a line of {}.", request.source));
      }
    }
    model.files.require_unchanged();
  }
  apply_baseline(request, reports);
  return reports;
}

}  // namespace aneroid
