#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "ir/function.h"
#include "ops/traits.h"

namespace aneroid {

/// Whether `op` is of one of `types`.
bool is_one_of(const Op& op, std::initializer_list<std::string_view> types);

/// A function as a forecast reads it: every value has a definite shape, and no accessor throws,
/// whatever an op lacks. Holds pointers, so any rewrite of the function outdates it.
class Graph {
 public:
  explicit Graph(const Function& function);

  const Function& function;
  const UseDef uses;

  /// The shape when each flexible input has its default one. A size that stays unknown is 1.
  const Shape& shape(ValueId id) const;
  /// The same for an op's argument and for its first result; empty if there is none.
  const Shape& shape(const Op& op, std::string_view parameter) const;
  const Shape& result_shape(const Op& op) const;
  /// Whether the shape depends on the values in a run, and not just on the inputs' shapes.
  bool is_data_dependent(ValueId id) const { return data_dependent_[static_cast<size_t>(id)]; }

  double elements(ValueId id) const { return product(shape(id)); }
  /// The size as declared, so of a compressed weight after decoding.
  double bytes(ValueId id) const;

  /// Whether the argument is given and fixed at compile time.
  bool is_constant(const Op& op, std::string_view parameter) const;
  /// A small constant parameter; empty or the fallback if it is absent or cannot be read.
  std::vector<int64_t> integers(const Op& op, std::string_view parameter) const;
  int64_t integer(const Op& op, std::string_view parameter, int64_t fallback) const;
  std::string text(const Op& op, std::string_view parameter) const;

  /// The length over which a `linear`, `matmul`, `einsum` or convolution sums; else 0.
  double contraction(const Op& op) const;

  /// The product of the sizes, as a double so that it cannot overflow.
  static double product(const Shape& shape, size_t first_axis = 0);
  /// The size `back` axes from the end, the last being 1; or 1 if the rank is lower.
  static int64_t from_end(const Shape& shape, size_t back);

 private:
  /// Only for values whose declared shape is not static.
  std::vector<Shape> resolved_;
  std::vector<bool> data_dependent_;
};

}  // namespace aneroid
