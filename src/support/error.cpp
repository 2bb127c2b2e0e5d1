#include "support/error.h"

namespace aneroid::detail {

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void throw_internal_error(const char* condition, const char* file, int line) {
  throw InternalError(fmt::format("`{}` does not hold at {}:{}", condition, file, line));
}

}  // namespace aneroid::detail
