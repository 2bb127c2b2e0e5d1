#include "ops/checks.h"

#include <algorithm>
#include <limits>

#include "support/text.h"

namespace aneroid::ops {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 48;

int64_t within_bounds(int64_t value, std::string_view parameter, int64_t least) {
  require(value >= least, "`{}` must be at least {}, but has {}", parameter, least, value);
  require(value <= std::numeric_limits<int32_t>::max(), "`{}` has {}, which is too large",
          parameter, value);
  return value;
}

}  // namespace

int64_t plus(int64_t a, int64_t b) {
  if (a < 0 || b < 0) {
    return kUnknown;
  }
  require(a <= kMaxSize - b, "a size of {} + {} is too large", a, b);
  return a + b;
}

int64_t times(int64_t a, int64_t b) {
  if (a < 0 || b < 0) {
    return kUnknown;
  }
  require(b == 0 || a <= kMaxSize / b, "a size of {} x {} is too large", a, b);
  return a * b;
}

int64_t exact_quotient(int64_t size, int64_t divisor, std::string_view what) {
  if (size < 0 || divisor < 0) {
    return kUnknown;
  }
  require(divisor > 0 && size % divisor == 0, "{}, {}, is not a multiple of {}", what, size,
          divisor);
  return size / divisor;
}

int64_t same_size(int64_t a, int64_t b, std::string_view what) {
  require(a == b || a < 0 || b < 0, "{} differ: {} and {}", what, a, b);
  return std::max(a, b);
}

Shape same_shape(Shape a, const Shape& b, std::string_view what) {
  if (!compatible({DType::F32, a}, {DType::F32, b})) {
    fail("{} differ: {} and {}", what, to_string(a), to_string(b));
  }
  for (size_t axis = 0; axis < a.size(); ++axis) {
    a[axis] = std::max(a[axis], b[axis]);
  }
  return a;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const int64_t x = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t y = back <= b.size() ? b[b.size() - back] : 1;
    if (x != y && x != 1 && y != 1 && x >= 0 && y >= 0) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
    result[result.size() - back] = x == 1 ? y : (y == 1 ? x : std::max(x, y));
  }
  return result;
}

Shape part(const Shape& shape, int begin, int end) {
  return {shape.begin() + begin, shape.begin() + end};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

int checked_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<bool> axis_mask(const std::vector<int64_t>& axes, int rank) {
  std::vector<bool> mask(rank);
  for (const int64_t axis : axes) {
    mask[checked_axis(axis, rank)] = true;
  }
  return mask;
}

const Shape& shape_of_rank(const OpCall& call, std::string_view parameter, int least, int most) {
  const Shape& shape = call.shape(parameter);
  const int64_t rank = std::ssize(shape);
  require(rank >= least, "`{}` has rank {}, but needs at least {}", parameter, rank, least);
  require(rank <= most, "`{}` has rank {}, but may have at most {}", parameter, rank, most);
  return shape;
}

void check_shape(const OpCall& call, std::string_view parameter, const Shape& expected) {
  if (call.has(parameter) &&
      !compatible(call.type(parameter), {call.type(parameter).dtype, expected})) {
    fail("`{}` has the shape {}, but needs {}", parameter, to_string(call.shape(parameter)),
         to_string(expected));
  }
}

DType same_dtype(const OpCall& call, std::string_view a, std::string_view b) {
  const DType first = call.type(a).dtype;
  const DType second = call.type(b).dtype;
  require(first == second, "`{}` is {} and `{}` is {}, but they must be alike", a, name_of(first),
          b, name_of(second));
  return first;
}

void check_integers(const OpCall& call, std::string_view parameter) {
  const DType dtype = call.type(parameter).dtype;
  require(is_integer(dtype), "`{}` must hold integers, but is {}", parameter, name_of(dtype));
}

int64_t bounded(const OpCall& call, std::string_view parameter, int64_t least,
                std::optional<int64_t> fallback) {
  return within_bounds(call.integer(parameter, fallback), parameter, least);
}

std::vector<int64_t> bounded_list(const OpCall& call, std::string_view parameter, int count,
                                  int64_t least) {
  if (!call.has(parameter)) {
    std::vector<int64_t> defaults(count, least);
    return defaults;
  }
  const int64_t given = call.tensor(parameter).count();
  require(given == count, "`{}` needs {} values, but has {}", parameter, count, given);
  std::vector<int64_t> values = call.integers(parameter);
  for (const int64_t value : values) {
    within_bounds(value, parameter, least);
  }
  return values;
}

Shape sizes_in(const OpCall& call, std::string_view parameter) {
  const int64_t count = element_count(shape_of_rank(call, parameter, 0, 1));
  if (count == kUnknown) {
    throw NotKnown(fmt::format("the length of `{}` is not known", parameter));
  }
  require(count <= 2 * kMaxRank, "`{}` has {} values, which is too many", parameter, count);
  return call.is_known(parameter) ? bounded_list(call, parameter, count, 0)
                                  : Shape(count, kUnknown);
}

int choice(const OpCall& call, std::string_view parameter,
           std::initializer_list<std::string_view> choices, const char* fallback) {
  const std::string given = call.text(parameter, fallback);
  const auto* found = std::ranges::find(choices, lower_case(given));
  if (found == choices.end()) {
    fail("`{}` is \"{}\", but must be one of: {}", parameter, given, join(choices));
  }
  return static_cast<int>(found - choices.begin());
}

DType dtype_in(const OpCall& call, std::string_view parameter, const char* fallback) {
  const std::string name = call.text(parameter, fallback);
  const std::optional<DType> dtype = dtype_named(name);
  require(dtype.has_value(), "`{}` is \"{}\", which is not a dtype", parameter, name);
  return *dtype;
}

Types like_x(const OpCall& call) {
  return {call.type("x")};
}

Types x_with_shape(const OpCall& call, Shape shape) {
  return {Type{call.type("x").dtype, std::move(shape)}};
}

double volume(const Shape& shape) {
  double product = 1;
  for (const int64_t size : shape) {
    product *= size < 0 ? 1.0 : static_cast<double>(size);
  }
  return product;
}

}  // namespace aneroid::ops
