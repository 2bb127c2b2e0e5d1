#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace aneroid {

/// The items, each turned to text by `show`, with `separator` between them.
template <typename Range, typename Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += first ? "" : separator;
    text += show(item);
    first = false;
  }
  return text;
}

/// The items with `separator` between them.
template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

/// The non-empty parts of `text` between occurrences of `separator`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Whether `part` occurs in `text`.
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// `text` with its ASCII letters in lower case.
std::string lower_case(std::string_view text);

/// A file's bytes without a byte order mark. Throws an Error unless they are UTF-8.
std::string utf8_text(std::string_view bytes);

/// A count with its noun, such as "1 op" or "16 ops".
std::string counted(int64_t count, std::string_view noun);

/// A size in decimal units, such as "131 MB".
std::string format_bytes(double bytes);

/// `text` with control characters and malformed UTF-8 escaped, so that a name from a file cannot
/// drive a terminal, start a line or turn the text around.
std::string printable(std::string_view text);

/// The same, but line breaks are kept.
std::string printable_lines(std::string_view text);

/// " Did you mean X?" for the choice that `typed` is a likely slip for, else nothing.
std::string suggestion(std::string_view typed, const std::vector<std::string>& choices);

}  // namespace aneroid
