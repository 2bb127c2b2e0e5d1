#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace aneroid {

/// Bad input or usage. The message names the cause, for the user to read, and is safe to print
/// whatever names it quotes.
class Error : public std::runtime_error {
 public:
  /// Line breaks are escaped like other controls, unless `has_lines`.
  explicit Error(std::string_view message, bool has_lines = false);
};

/// A broken invariant: a bug in Aneroid, whatever the input.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

namespace detail {
[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_in_context(std::string_view where, const Error& error);
[[noreturn]] void throw_internal_error(const char* condition, const char* file, int line);

template <typename FormatString>
fmt::string_view text_of(const FormatString& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}
}  // namespace detail

/// Throws an Error with a formatted message. It is one line unless `format` itself has a line
/// break, in which case the caller makes each name in it `printable`.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  detail::throw_error(detail::text_of(format), fmt::make_format_args(args...));
}

/// Throws an Error unless `holds`. The arguments are evaluated either way, so where they are
/// costly to build on a hot path, test first and call `fail`.
template <typename... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) [[unlikely]] {
    detail::throw_error(detail::text_of(format), fmt::make_format_args(args...));
  }
}

/// Calls `work`, and puts "`where`: " before the message of any Error that it throws.
template <typename Work>
decltype(auto) with_context(std::string_view where, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    detail::throw_in_context(where, error);
  }
}

}  // namespace aneroid

/// Checks an invariant that no input can break, in every build type.
#define ANEROID_ASSERT(condition) \
  ((condition) ? void() : ::aneroid::detail::throw_internal_error(#condition, __FILE__, __LINE__))
