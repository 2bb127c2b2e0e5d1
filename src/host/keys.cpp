#include "host/keys.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_map>

namespace aneroid {
namespace {

/// The 3 of "input_3", or of NumPy's own "arr_3".
std::optional<size_t> number_in(std::string_view key, std::string_view role) {
  const size_t bar = key.find('_');
  if (bar == std::string_view::npos ||
      (key.substr(0, bar) != role && key.substr(0, bar) != "arr")) {
    return std::nullopt;
  }
  size_t number = 0;
  const auto [end, error] = std::from_chars(key.data() + bar + 1, key.data() + key.size(), number);
  return error == std::errc() && end == key.data() + key.size() ? std::optional(number)
                                                                : std::nullopt;
}

/// The index of the port at each position.
std::vector<size_t> positions_for(size_t given, const std::vector<KeyedPort>& ports) {
  std::vector<size_t> all;
  std::vector<size_t> required;
  for (size_t i = 0; i < ports.size(); ++i) {
    all.push_back(i);
    required.insert(required.end(), ports[i].is_required ? 1 : 0, i);
  }
  return given == required.size() ? required : all;
}

/// A name that several ports share is no use as a key.
std::unordered_map<std::string_view, size_t> ports_by_name(const std::vector<KeyedPort>& ports) {
  std::unordered_map<std::string_view, size_t> named;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (const auto [entry, is_new] = named.emplace(ports[i].name, i); !is_new) {
      entry->second = ports.size();
    }
  }
  std::erase_if(named, [&](const auto& entry) {
    return entry.first.empty() || entry.second == ports.size();
  });
  return named;
}

bool is_one_to_one(std::vector<size_t> matches, size_t ports) {
  std::ranges::sort(matches);
  return std::ranges::adjacent_find(matches) == matches.end() &&
         (matches.empty() || matches.back() < ports);
}

}  // namespace

std::vector<size_t> match_keys(const StepData& step, const std::vector<KeyedPort>& ports,
                               std::string_view role) {
  const auto named = ports_by_name(ports);
  const std::vector<size_t> positions =
      positions_for(step.positional > 0 ? step.positional : step.arrays.size(), ports);
  std::vector<size_t> by_name;
  std::vector<size_t> by_position;
  for (size_t i = 0; i < step.arrays.size(); ++i) {
    const std::string& key = step.arrays[i].first;
    const std::optional<size_t> number = i < step.positional ? i : number_in(key, role);
    by_position.push_back(number && *number < positions.size() ? positions[*number] : ports.size());
    const auto found = i < step.positional ? named.end() : named.find(key);
    by_name.push_back(found != named.end() ? found->second : by_position.back());
  }
  if (is_one_to_one(by_name, ports.size())) {
    return by_name;
  }
  if (step.arrays.size() == 1 && positions.size() == 1) {
    // Such a key says that inputs and outputs were mixed up.
    const std::string& key = step.arrays[0].first;
    return key.starts_with(role == "input" ? "output_" : "input_") ? by_name : positions;
  }
  return is_one_to_one(by_position, ports.size()) ? by_position : by_name;
}

std::vector<size_t> match_outputs(const StepData& step, const std::vector<std::string>& names) {
  std::vector<KeyedPort> ports;
  ports.reserve(names.size());
  for (const std::string& name : names) {
    ports.push_back({name});
  }
  return match_keys(step, ports, "output");
}

}  // namespace aneroid
