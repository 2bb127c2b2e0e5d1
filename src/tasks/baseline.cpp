#include "tasks/baseline.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "formats/json.h"
#include "tasks/destinations.h"

namespace aneroid {

namespace {

Path full_path(const std::string& model) {
  return without_trailing_slash(std::filesystem::absolute(model).lexically_normal());
}

/// By its full path, each model's file name; or, where several have one, its path from the folder
/// that holds them all. Neither depends on where the project is checked out.
std::map<Path, std::string> baseline_names(std::span<const CheckReport> reports) {
  std::map<std::string, std::set<Path>> namesakes;
  for (const CheckReport& report : reports) {
    namesakes[file_name(full_path(report.path))].insert(full_path(report.path));
  }
  std::map<Path, std::string> names;
  for (const auto& [name, paths] : namesakes) {
    // The paths are sorted, so what the first and the last share, all share.
    const Path first = paths.begin()->parent_path();
    const Path last = paths.rbegin()->parent_path();
    const auto shared = std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first;
    const Path folder = std::accumulate(first.begin(), shared, Path(), std::divides());
    for (const Path& path : paths) {
      names[path] = path.lexically_relative(folder).string();
    }
  }
  return names;
}

}  // namespace

Baseline::Baseline(std::span<const CheckReport> reports) {
  const std::map<Path, std::string> names = baseline_names(reports);
  for (const CheckReport& report : reports) {
    std::vector<Entry>& accepted = entries_[names.at(full_path(report.path))];
    for (const Finding& finding : report.findings) {
      if (finding.severity != Severity::Note) {
        accepted.push_back(entry_of(report, finding));
      }
    }
  }
}

Baseline::Baseline(const Path& path) {
  reading_json(path.string(), [&] {
    const Json json = parse_json(map_file(path).view());
    require(member(json, "accepted").is_array(),
            "it is not a baseline; `aneroid check --write-baseline` writes one");
    for (const std::string& model : json.at("models").get<std::vector<std::string>>()) {
      entries_[model];
    }
    for (const Json& entry : json.at("accepted")) {
      const auto text = [&](const char* key) { return entry.at(key).get<std::string>(); };
      entries_[text("model")].push_back({text("device"), text("program"), text("rule"),
                                         text("effect"), text("severity"),
                                         entry.at("ops").get<std::map<std::string, int>>()});
    }
  });
}

void Baseline::write(const Path& path) const {
  Json models = Json::array();
  Json accepted = Json::array();
  for (const auto& [model, entries] : entries_) {
    models.push_back(model);
    for (const Entry& entry : entries) {
      accepted.push_back({{"model", model},
                          {"device", entry.device},
                          {"program", entry.program},
                          {"rule", entry.rule},
                          {"effect", entry.effect},
                          {"severity", entry.severity},
                          {"ops", entry.ops}});
    }
  }
  write_output(path, FileKind::Baseline,
               Content(dump_json({{"models", models}, {"accepted", accepted}}, 2) + "\n"));
}

std::span<const Baseline::Entry> Baseline::entries_for(const std::string& model) const {
  // A lone model may be renamed, as one with a version in its name is.
  if (entries_.size() == 1) {
    return entries_.begin()->second;
  }
  const std::string path = full_path(model).string();
  for (size_t slash = 0; slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (const auto found = entries_.find(path.substr(slash + 1)); found != entries_.end()) {
      return found->second;
    }
  }
  return {};
}

void Baseline::apply(CheckReport& report) const {
  const std::span<const Entry> accepted = entries_for(report.path);
  for (Finding& finding : report.findings) {
    const Entry found = entry_of(report, finding);
    finding.is_accepted =
        std::ranges::any_of(accepted, [&](const Entry& entry) { return covers(entry, found); });
  }
  report.has_baseline = true;
}

Baseline::Entry Baseline::entry_of(const CheckReport& report, const Finding& finding) {
  return {.device = std::string(report.chip->name),
          .program = finding.site.name,
          .rule = std::string(finding.rule->id),
          .effect = std::string(name_of(finding.effect)),
          .severity = std::string(name_of(finding.severity)),
          .ops = finding.op_types};
}

bool Baseline::covers(const Entry& accepted, const Entry& found) {
  const auto cause = [](const Entry& entry) {
    return std::tie(entry.device, entry.program, entry.rule, entry.effect);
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
