#pragma once

#include <string>
#include <string_view>

namespace aneroid {

enum class Tint : uint8_t { Bold, Dim, Red, Yellow, Green, Cyan };

/// Lays text out for a terminal of 80 columns. Whatever comes from a model is made printable.
class Terminal {
 public:
  static constexpr int kWidth = 80;

  explicit Terminal(bool colour = false) : colour_(colour) {}

  /// Whether standard output is a terminal, and NO_COLOR and TERM allow colour.
  static bool wants_colour();

  /// Adds `text` to the current line.
  Terminal& add(std::string_view text);
  Terminal& add(std::string_view text, Tint tint);
  /// The same, and ends the line.
  Terminal& line(std::string_view text = {});
  Terminal& line(std::string_view text, Tint tint);
  /// Adds `text` and ends the line, wrapping it onto lines that start with `indent` spaces.
  Terminal& paragraph(std::string_view text, int indent = 0);

  const std::string& text() const { return text_; }

 private:
  bool colour_;
  std::string text_;
  int column_ = 0;
};

/// `word` as a shell needs it.
std::string shell_quoted(std::string_view word);

}  // namespace aneroid
