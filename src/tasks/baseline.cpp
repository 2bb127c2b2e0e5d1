#include "tasks/baseline.h"

#include <algorithm>

#include "formats/json.h"

namespace aneroid {

Baseline::Baseline(std::span<const CheckReport> reports) {
  for (const CheckReport& report : reports) {
    if (std::ranges::count(models_, file_name(report.path)) == 0) {
      models_.push_back(file_name(report.path));
    }
    for (const Finding& finding : report.findings) {
      if (finding.severity != Severity::Note) {
        entries_.push_back(entry_of(report, finding));
      }
    }
  }
}

Baseline::Baseline(const Path& path) {
  reading_json(path.string(), [&] {
    const Json json = parse_json(map_file(path).view());
    require(member(json, "accepted").is_array(),
            "it is not a baseline; `aneroid check --write-baseline` writes one");
    models_ = json.at("models").get<std::vector<std::string>>();
    for (const Json& entry : json.at("accepted")) {
      const auto text = [&](const char* key) { return entry.at(key).get<std::string>(); };
      entries_.push_back({text("model"), text("device"), text("program"), text("rule"),
                          text("effect"), text("severity"),
                          entry.at("ops").get<std::map<std::string, int>>()});
    }
  });
}

void Baseline::write(const Path& path) const {
  Json accepted = Json::array();
  for (const Entry& entry : entries_) {
    accepted.push_back({{"model", entry.model},
                        {"device", entry.device},
                        {"program", entry.program},
                        {"rule", entry.rule},
                        {"effect", entry.effect},
                        {"severity", entry.severity},
                        {"ops", entry.ops}});
  }
  write_file(path, Content(dump_json({{"models", models_}, {"accepted", accepted}}, 2) + "\n"));
}

void Baseline::apply(CheckReport& report) const {
  for (Finding& finding : report.findings) {
    Entry found = entry_of(report, finding);
    // A lone model may be renamed, as one with a version in its name is.
    if (models_.size() == 1) {
      found.model = models_[0];
    }
    finding.is_accepted =
        std::ranges::any_of(entries_, [&](const Entry& entry) { return covers(entry, found); });
  }
  report.has_baseline = true;
}

Baseline::Entry Baseline::entry_of(const CheckReport& report, const Finding& finding) {
  return {.model = file_name(report.path),
          .device = std::string(report.chip->name),
          .program = finding.site.name,
          .rule = std::string(finding.rule->id),
          .effect = std::string(name_of(finding.effect)),
          .severity = std::string(name_of(finding.severity)),
          .ops = finding.op_types};
}

bool Baseline::covers(const Entry& accepted, const Entry& found) {
  const auto cause = [](const Entry& entry) {
    return std::tie(entry.model, entry.device, entry.program, entry.rule, entry.effect);
  };
  const auto has_not_spread = [&](const auto& count) {
    const auto known = accepted.ops.find(count.first);
    return known != accepted.ops.end() && known->second >= count.second;
  };
  const std::string_view error = name_of(Severity::Error);
  return cause(accepted) == cause(found) &&
         (accepted.severity == error || found.severity != error) &&
         std::ranges::all_of(found.ops, has_not_spread);
}

}  // namespace aneroid
