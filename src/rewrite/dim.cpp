#include "rewrite/dim.h"

#include <algorithm>

#include <utility>
#include "ir/core_ml_facts.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "support/error.h"

namespace aneroid::expr {
namespace {

int64_t checked(bool overflowed, const int64_t& result) {
  require(!overflowed, "a size is too large");
  return result;
}

/// A size of `x`, from what it is a reshape of, so that a tensor of a rank that Core ML lacks is
/// never asked for its shape.
std::optional<Dim> size_before_reshape(Var x, int axis) {
  const Op* found = x.builder().producer(x, kReshapes);
  if (found == nullptr) {
    return std::nullopt;
  }
  const Op op = *found;
  const Var source = x.builder()[op.input("x").value()];
  const Shape shape = x.shape();
  if (op.type != "reshape") {
    // Only axes of size 1 have come or gone, so those that vary are the same ones, in order.
    const Shape before = source.shape();
    auto place = std::ranges::find(before, kUnknown);
    for (int i = 0; i < axis && place != before.end(); ++i) {
      place = shape[i] == kUnknown ? std::find(place + 1, before.end(), kUnknown) : place;
    }
    const bool is_matched =
        std::ranges::count(before, kUnknown) == std::ranges::count(shape, kUnknown);
    return is_matched ? std::optional(size(source, place - before.begin())) : std::nullopt;
  }
  Dims asked = entries_of(x.builder()[op.input("shape").value()]);
  const Dim own = std::exchange(asked[axis], 1);
  return own.is(-1) ? product(sizes(source)) / product(asked) : own;
}

}  // namespace

Dim::Dim(Var value, std::string name) : name_(std::move(name)) {
  require(element_count(value.shape()) == 1, "a size must be one number, not {}",
          to_string(value.type()));
  if (const std::optional<Tensor> tensor = value.constant()) {
    known_ = tensor->to_ints()[0];
  } else {
    value_ = cast(reshape(value, {}), DType::I64);
  }
}

int64_t Dim::known() const {
  require(is_known(), "a size that changes from run to run is not supported here");
  return known_;
}

Dim combine(std::string_view type, const Dim& a, const Dim& b, int64_t (*known)(int64_t, int64_t)) {
  if (a.is_known() && b.is_known()) {
    return known(a.known_, b.known_);
  }
  Builder& builder = (a.value_ ? a : b).value_->builder();
  return Dim(binary(type, a.var(builder), b.var(builder)));
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is(0) || b.is(0)) {
    return a.is(0) ? b : a;
  }
  return combine("add", a, b,
                 [](int64_t x, int64_t y) { return checked(__builtin_add_overflow(x, y, &x), x); });
}

Dim operator-(const Dim& a, const Dim& b) {
  if (a == b || b.is(0)) {
    return a == b ? 0 : a;
  }
  return combine("sub", a, b,
                 [](int64_t x, int64_t y) { return checked(__builtin_sub_overflow(x, y, &x), x); });
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is(1) || b.is(1)) {
    return a.is(1) ? b : a;
  }
  return combine("mul", a, b,
                 [](int64_t x, int64_t y) { return checked(__builtin_mul_overflow(x, y, &x), x); });
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b.is(1)) {
    return a;
  }
  return combine("floor_div", a, b, [](int64_t x, int64_t y) {
    require(y > 0, "a size is divided by {}", y);
    return x / y - (x % y < 0 ? 1 : 0);
  });
}

Dim least_of(const Dim& a, const Dim& b) {
  return a == b ? a : combine("minimum", a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Dim most_of(const Dim& a, const Dim& b) {
  return a == b ? a : combine("maximum", a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
}

Shape shape_of(const Dims& sizes) {
  Shape shape;
  for (const Dim& size : sizes) {
    require(!size.is_known() || size.known() >= 0, "a size is {}", size.or_unknown());
    shape.push_back(size.or_unknown());
  }
  return shape;
}

Dims part(const Dims& sizes, size_t begin, size_t end) {
  end = std::min(end, sizes.size());
  return {sizes.begin() + static_cast<ptrdiff_t>(std::min(begin, end)),
          sizes.begin() + static_cast<ptrdiff_t>(end)};
}

Dim product(const Dims& sizes, size_t begin, size_t end) {
  Dim result = 1;
  for (const Dim& size : part(sizes, begin, end)) {
    result = result * size;
  }
  return result;
}

Dims joined(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Var vector_of(Builder& builder, const Dims& sizes) {
  if (std::ranges::all_of(sizes, &Dim::is_known)) {
    Ints values;
    for (const Dim& size : sizes) {
      values.push_back(std::clamp<int64_t>(size.known(), -INT32_MAX, INT32_MAX));
    }
    return builder.constant(int_vector(values));
  }
  Vars pieces;
  for (const Dim& size : sizes) {
    pieces.push_back(size.is_known() ? vector_of(builder, {size})
                                     : reshape(cast(size.var(builder), DType::I32), {1}));
  }
  return concat(pieces, 0);
}

Dims entries_of(Var vector) {
  Builder& builder = vector.builder();
  const int64_t count = size(vector, 0).known();
  const Op* joining = builder.producer(vector, "concat");
  const std::vector<ValueId> pieces =
      joining != nullptr ? joining->arguments("values") : std::vector<ValueId>();
  Dims entries;
  for (int64_t i = 0; i < count; ++i) {
    entries.emplace_back(std::ssize(pieces) == count ? builder[pieces[i]] : select(vector, 0, i));
  }
  return entries;
}

int axis_in(int64_t axis, int rank) {
  const int count = std::max(rank, 1);
  require(axis >= -count && axis < count, "there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

Dim size(Var x, int64_t axis) {
  const int at = axis_in(axis, x.rank());
  if (x.rank() == 0) {
    return 1;
  }
  if (x.shape()[at] != kUnknown) {
    return x.shape()[at];
  }
  const std::vector<NamedSize> named = x.builder().function()[x.id()].sizes;
  const std::optional<Dim> implied =
      x.rank() > kMaxCoreMlRank ? size_before_reshape(x, at) : std::nullopt;
  return Dim(implied ? implied->var(x.builder()) : select(unary("shape", x), 0, at),
             named.empty() ? "" : named[at].name);
}

int64_t largest_size(Var x, int64_t axis) {
  const int at = axis_in(axis, x.rank());
  const Value& value = x.builder().function()[x.id()];
  if (x.rank() == 0 || x.shape()[at] != kUnknown) {
    return size(x, at).known();
  }
  return value.sizes.empty() ? kUnknown : value.sizes[at].range.upper;
}

Dims sizes(Var x) {
  Dims result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    result.push_back(size(x, axis));
  }
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& other = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    Dim& size = result[result.size() - other.size() + i];
    if (size.is(1) || (!size.is_known() && other[i].is_known() && !other[i].is(1))) {
      size = other[i];
    }
  }
  return result;
}

}  // namespace aneroid::expr
