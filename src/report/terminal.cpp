#include "report/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "support/text.h"

namespace aneroid {
namespace {

/// Counts characters, not the bytes of their UTF-8.
int width_of(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool Terminal::wants_colour() {
  return isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() &&
         environment("TERM") != "dumb";
}

Terminal& Terminal::add(std::string_view text) {
  std::string safe = printable_lines(text);
  std::ranges::replace(safe, '\n', ' ');
  text_ += safe;
  column_ += width_of(safe);
  return *this;
}

Terminal& Terminal::add(std::string_view text, Tint tint) {
  constexpr std::array kCodes = {"\x1b[1m",    "\x1b[2m",  "\x1b[1;31m",
                                 "\x1b[1;33m", "\x1b[32m", "\x1b[36m"};
  text_ += colour_ ? kCodes[static_cast<size_t>(tint)] : "";
  add(text);
  text_ += colour_ ? "\x1b[0m" : "";
  return *this;
}

Terminal& Terminal::line(std::string_view text) {
  add(text);
  text_ += '\n';
  column_ = 0;
  return *this;
}

Terminal& Terminal::line(std::string_view text, Tint tint) {
  return add(text, tint).line();
}

Terminal& Terminal::paragraph(std::string_view text, int indent) {
  bool is_first = true;
  for (const std::string_view word : split(text, ' ')) {
    if (column_ > indent && column_ + (is_first ? 0 : 1) + width_of(word) > kWidth) {
      line();
    }
    if (column_ == 0) {
      add(std::string(indent, ' '));
    } else if (!is_first) {
      add(" ");
    }
    add(word);
    is_first = false;
  }
  return line();
}

std::string shell_quoted(std::string_view word) {
  if (!word.empty() &&
      word.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c == '\'' ? "'\\''" : std::string(1, c);
  }
  return quoted + "'";
}

}  // namespace aneroid
