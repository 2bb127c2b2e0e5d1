#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "compress/report.h"
#include "tasks/check.h"

// What the JSON renderers share. Kept out of the other headers, since it is slow to compile.

namespace aneroid {

/// Keeps members in the order given, so that the verdict comes before the detail.
using JsonRecord = nlohmann::ordered_json;

/// Raised only when a member changes its meaning or goes away.
constexpr int kReportSchema = 1;

template <typename Range, typename Convert>
JsonRecord json_array(const Range& items, Convert convert) {
  JsonRecord array = JsonRecord::array();
  for (const auto& item : items) {
    array.push_back(convert(item));
  }
  return array;
}

template <typename T>
JsonRecord json_or_null(const std::optional<T>& value) {
  return value ? JsonRecord(*value) : JsonRecord();
}

/// ASCII only, so that a name from a model cannot drive a terminal.
inline std::string json_text(const JsonRecord& record) {
  return record.dump(1, ' ', true, JsonRecord::error_handler_t::replace) + "\n";
}

JsonRecord source_record(const std::optional<SourceLine>& source);
JsonRecord finding_record(const Finding& finding);
JsonRecord check_record(const CheckReport& report);

JsonRecord layer_record(const CompressedLayer& layer);

}  // namespace aneroid
