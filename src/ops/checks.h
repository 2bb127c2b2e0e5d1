#pragma once

#include <initializer_list>

#include "ops/registry.h"

// What type inference is made of. Sizes may be kUnknown, and no argument can cause an overflow.
namespace aneroid::ops {

/// The sum or product of two sizes. Throws an Error if it is beyond any tensor.
int64_t plus(int64_t a, int64_t b);
int64_t times(int64_t a, int64_t b);
/// `size / divisor`. Throws an Error about `what` if that leaves a remainder.
int64_t exact_quotient(int64_t size, int64_t divisor, std::string_view what);
/// The size that `a` and `b` both stand for. Throws an Error about `what` if they differ.
int64_t same_size(int64_t a, int64_t b, std::string_view what);
Shape same_shape(Shape a, const Shape& b, std::string_view what);
/// The shape that both broadcast to, by NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);

/// Axes `begin` to `end` of a shape.
Shape part(const Shape& shape, int begin, int end);
Shape joined(Shape front, const Shape& back);

/// `axis` counted from the front. Throws an Error if `rank` has no such axis.
int checked_axis(int64_t axis, int rank);
/// For each of `rank` axes, whether it is among `axes`.
std::vector<bool> axis_mask(const std::vector<int64_t>& axes, int rank);

/// The shape of a parameter whose rank must be from `least` to `most`.
const Shape& shape_of_rank(const OpCall& call, std::string_view parameter, int least,
                           int most = kMaxRank);
/// Throws an Error if the parameter is given with another shape.
void check_shape(const OpCall& call, std::string_view parameter, const Shape& expected);
/// The dtype of two parameters that must have the same.
DType same_dtype(const OpCall& call, std::string_view a, std::string_view b);
/// Throws an Error unless the parameter holds integers.
void check_integers(const OpCall& call, std::string_view parameter);

/// A parameter from `least` up to what int32 holds.
int64_t bounded(const OpCall& call, std::string_view parameter, int64_t least,
                std::optional<int64_t> fallback = {});
/// The same for `count` values, all of which are `least` if the parameter is left out.
std::vector<int64_t> bounded_list(const OpCall& call, std::string_view parameter, int count,
                                  int64_t least);
/// The sizes that a vector parameter holds; each is kUnknown if its value is.
Shape sizes_in(const OpCall& call, std::string_view parameter);
/// The place among `choices`, which are in lower case, of a string parameter in either case.
int choice(const OpCall& call, std::string_view parameter,
           std::initializer_list<std::string_view> choices, const char* fallback = nullptr);
/// The dtype that a string parameter names.
DType dtype_in(const OpCall& call, std::string_view parameter, const char* fallback = nullptr);

/// One result of the type of `x`.
Types like_x(const OpCall& call);
/// One result of the dtype of `x`.
Types x_with_shape(const OpCall& call, Shape shape);

/// The number of elements, taking each unknown size as 1. For estimates of work.
double volume(const Shape& shape);

}  // namespace aneroid::ops
