#include "support/text.h"
#include "support/error.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace aneroid {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

/// Unicode's controls, those of direction too, and its separators of lines and paragraphs.
bool moves_text(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x61C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

/// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  const char* next = text.data();
  const bool is_valid = utf8::find_invalid(next, next + std::min<size_t>(text.size(), 4)) != next;
  return is_valid && !moves_text(utf8::unchecked::next(next)) ? next - text.data() : 0;
}

std::string escaped(std::string_view text, std::string_view line_break) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (text[0] == '\n') {
      safe += line_break;
    } else if (length == 0) {
      safe += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    safe += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) {
      parts.push_back(text.substr(0, end));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') {
      letter += 'a' - 'A';
    }
  }
  return lowered;
}

std::string utf8_text(std::string_view bytes) {
  require(utf8::is_valid(bytes.begin(), bytes.end()) && bytes.find('\0') == std::string_view::npos,
          "it is not UTF-8 text");
  return std::string(bytes.substr(utf8::starts_with_bom(bytes.begin(), bytes.end()) ? 3 : 0));
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  while (bytes >= 999.5 && unit + 1 < kUnits.size()) {
    bytes /= 1000;
    ++unit;
  }
  return fmt::format("{:.3g} {}", bytes, kUnits[unit]);
}

std::string printable(std::string_view text) {
  return escaped(text, "\\n");
}

std::string printable_lines(std::string_view text) {
  return escaped(text, "\n");
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& choices) {
  const std::string* nearest = nullptr;
  size_t least = typed.size() / 3 + 2;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance(typed, choice);
    if (distance < least) {
      least = distance;
      nearest = &choice;
    }
  }
  return nearest == nullptr ? "" : fmt::format(" Did you mean {}?", *nearest);
}

}  // namespace aneroid
