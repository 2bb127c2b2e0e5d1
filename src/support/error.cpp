#include "support/error.h"

#include "support/text.h"

namespace aneroid {

Error::Error(std::string_view message, bool has_lines)
    : std::runtime_error(has_lines ? printable_lines(message) : printable(message)) {}

namespace detail {

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args), contains({format.data(), format.size()}, "\n"));
}

void throw_in_context(std::string_view where, const Error& error) {
  throw Error(printable(where) + ": " + error.what(), true);
}

void throw_internal_error(const char* condition, const char* file, int line) {
  throw InternalError(fmt::format("`{}` does not hold at {}:{}", condition, file, line));
}

}  // namespace detail
}  // namespace aneroid
