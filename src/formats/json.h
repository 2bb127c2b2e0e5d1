#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/error.h"

namespace aneroid {

using Json = nlohmann::json;

/// Parses `text`. Throws an Error if it is malformed or nests too deep.
Json parse_json(std::string_view text);

/// `json` as text, with malformed UTF-8 replaced.
std::string dump_json(const Json& json, int indent = -1);

/// The member `key` of `json`; null if that is not an object or has none.
const Json& member(const Json& json, const std::string& key);

/// Calls `work`, turning what the JSON library throws into an Error that names `what`.
template <typename Work>
decltype(auto) reading_json(std::string_view what, Work&& work) {
  try {
    return with_context(what, work);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{} is malformed: {}", what, message.substr(message.find("] ") + 2));
  }
}

}  // namespace aneroid
