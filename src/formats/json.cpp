#include "formats/json.h"

#include <algorithm>

#include "formats/limits.h"

namespace aneroid {
namespace {

/// The library parses without recursion, but copies and prints with it.
int deepest_nesting(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      deepest = std::max(deepest, ++depth);
    } else if (c == '}' || c == ']') {
      --depth;
    }
  }
  return deepest;
}

}  // namespace

Json parse_json(std::string_view text) {
  // A nested graph takes several levels of JSON.
  constexpr int kMaxDepth = 8 * kMaxNesting;
  require(deepest_nesting(text) <= kMaxDepth, "its JSON nests more than {} deep", kMaxDepth);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    // The library counts from 1, and stops on the character that it cannot take.
    const std::string_view before = text.substr(0, std::max<size_t>(error.byte, 1) - 1);
    fail("it is not valid JSON (at line {}, column {})", std::ranges::count(before, '\n') + 1,
         before.size() - before.rfind('\n'));
  } catch (const Json::out_of_range&) {
    fail("its JSON holds a number that is out of range");
  }
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& json, const std::string& key) {
  static const Json absent;
  const auto found = json.find(key);
  return found == json.end() ? absent : *found;
}

}  // namespace aneroid
