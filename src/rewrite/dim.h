#pragma once

#include <optional>
#include <vector>

#include "rewrite/builder.h"

namespace aneroid::expr {

/// A size or a position: a number if it is known, and else an int64 scalar that a run computes.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Dim.
  Dim(int64_t value) : known_(value) {}
  /// `name` is that of the NamedSize that it is, if any.
  explicit Dim(Var value, std::string name = "");

  bool is_known() const { return !value_; }
  /// Throws an Error unless it is known.
  int64_t known() const;
  /// As a Shape holds it.
  int64_t or_unknown() const { return value_ ? kUnknown : known_; }
  bool is(int64_t value) const { return !value_ && known_ == value; }
  Var var(Builder& builder) const { return value_ ? *value_ : builder.integer(known_); }

  /// Whether the two are known to be equal.
  bool operator==(const Dim& other) const {
    return (known_ == other.known_ && value_ == other.value_) ||
           (!name_.empty() && name_ == other.name_);
  }
  friend Dim combine(std::string_view type, const Dim& a, const Dim& b,
                     int64_t (*known)(int64_t, int64_t));

 private:
  int64_t known_ = 0;
  std::optional<Var> value_;
  std::string name_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down. Throws an Error if `b` is known to be 0.
Dim operator/(const Dim& a, const Dim& b);

Dim least_of(const Dim& a, const Dim& b);
Dim most_of(const Dim& a, const Dim& b);

inline Dims dims(const Shape& shape) {
  return {shape.begin(), shape.end()};
}
Shape shape_of(const Dims& sizes);
/// The product of the sizes from `begin` up to `end`, or up to the last.
Dim product(const Dims& sizes, size_t begin = 0, size_t end = SIZE_MAX);
/// The sizes from `begin` up to `end`, or up to the last.
Dims part(const Dims& sizes, size_t begin, size_t end = SIZE_MAX);
Dims joined(Dims a, const Dims& b);
/// The sizes as a vector that an op can take.
Var vector_of(Builder& builder, const Dims& sizes);

/// The reverse of that.
Dims entries_of(Var vector);

/// `axis` counted from the front. Throws an Error if there is none such; rank 0 counts as 1.
int axis_in(int64_t axis, int rank);
Dim size(Var x, int64_t axis);
Dims sizes(Var x);
/// The most that a size can be, or kUnknown.
int64_t largest_size(Var x, int64_t axis);
/// The sizes that both broadcast to.
Dims broadcast(const Dims& a, const Dims& b);

}  // namespace aneroid::expr
