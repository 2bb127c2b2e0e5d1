#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace aneroid::coreml {

/// Reads the tokens of MIL text on demand, skipping blanks and `//` comments.
class MilLexer {
 public:
  explicit MilLexer(std::string_view text);

  /// The next token's first character, or 0 at the end.
  char peek();
  /// Consumes `symbol` if it comes next.
  bool accept(char symbol);
  void expect(char symbol);
  /// Consumes `name` if it is the next word.
  bool accept_word(std::string_view name);
  /// The character that follows the next word, which stays unread.
  char peek_after_word();

  /// A name, or the text of a number.
  std::string_view word();
  std::string quoted();
  int64_t integer();
  double real();

  /// Calls `item` for each of the comma-separated items between `open` and `close`.
  template <typename Item>
  void list(char open, char close, Item item) {
    expect(open);
    if (!accept(close)) {
      item();
      while (accept(',')) {
        item();
      }
      expect(close);
    }
  }

  /// The line that reading has reached, from 1.
  int line() const;
  [[noreturn]] void unexpected(std::string_view wanted);

 private:
  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace aneroid::coreml
