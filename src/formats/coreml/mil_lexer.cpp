#include "formats/coreml/mil_lexer.h"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cstdlib>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "support/error.h"

namespace aneroid::coreml {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '@' || c == '.' || c == '+' || c == '-';
}

char unescape(char c) {
  constexpr std::string_view kLetters = "nrt";
  constexpr std::string_view kMeanings = "\n\r\t";
  const size_t found = kLetters.find(c);
  return found == std::string_view::npos ? c : kMeanings[found];
}

}  // namespace

MilLexer::MilLexer(std::string_view text) : text_(text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  position_ = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
}

char MilLexer::peek() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
      ++position_;
    } else if (c == '/' && text_.substr(position_).starts_with("//")) {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else {
      return c;
    }
  }
  return 0;
}

bool MilLexer::accept(char symbol) {
  const bool found = peek() == symbol;
  position_ += found ? 1 : 0;
  return found;
}

void MilLexer::expect(char symbol) {
  if (!accept(symbol)) {
    unexpected(fmt::format("`{}`", symbol));
  }
}

bool MilLexer::accept_word(std::string_view name) {
  const size_t start = position_;
  if (is_word_character(peek()) && word() == name) {
    return true;
  }
  position_ = start;
  return false;
}

char MilLexer::peek_after_word() {
  const size_t start = position_;
  word();
  const char next = peek();
  position_ = start;
  return next;
}

std::string_view MilLexer::word() {
  if (!is_word_character(peek())) {
    unexpected("a name or a number");
  }
  const size_t start = position_;
  while (position_ < text_.size() && is_word_character(text_[position_])) {
    ++position_;
  }
  return text_.substr(start, position_ - start);
}

std::string MilLexer::quoted() {
  expect('"');
  std::string text;
  while (position_ < text_.size() && text_[position_] != '"') {
    const bool is_escape = text_[position_] == '\\' && position_ + 1 < text_.size();
    text += is_escape ? unescape(text_[position_ + 1]) : text_[position_];
    position_ += is_escape ? 2 : 1;
  }
  expect('"');
  return text;
}

int64_t MilLexer::integer() {
  const std::string_view digits = word();
  const bool is_negative = digits[0] == '-';
  const char* end = digits.data() + digits.size();
  uint64_t magnitude = 0;
  const auto [stop, error] = std::from_chars(digits.data() + (is_negative ? 1 : 0), end, magnitude);
  require(error == std::errc() && stop == end, "`{}` is not an integer", digits.substr(0, 40));
  return static_cast<int64_t>(is_negative ? 0 - magnitude : magnitude);
}

double MilLexer::real() {
  // libc++ has no from_chars for floats, and plain strtod follows the host program's locale.
  static const auto c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string digits(word());
  char* stop = nullptr;
  const double value = strtod_l(digits.c_str(), &stop, c_locale);
  if (*stop != 0) {
    fail("`{}` is not a number", digits.substr(0, 40));
  }
  return value;
}

int MilLexer::line() const {
  return 1 + static_cast<int>(std::ranges::count(text_.substr(0, position_), '\n'));
}

void MilLexer::unexpected(std::string_view wanted) {
  peek();
  require(position_ < text_.size(), "the text is cut short where {} should follow", wanted);
  const std::string_view ahead = text_.substr(position_, 20);
  fail("expected {}, found `{}`", wanted, ahead.substr(0, ahead.find_first_of("\r\n")));
}

}  // namespace aneroid::coreml
