#pragma once

#include <cmath>
#include <type_traits>

#include "ops/checks.h"

// What reference evaluations compute with: doubles for every float type, int64 for the rest.
namespace aneroid::ops {

template <typename T>
class Array {
 public:
  static constexpr DType kDType = std::is_same_v<T, double> ? DType::F64 : DType::I64;

  /// The elements of `source`, for reading only: they may be shared.
  explicit Array(const Tensor& source)
      : tensor_(source.as(kDType)), data_(tensor_.mutable_data<T>()) {}
  /// Zeros, to be filled.
  explicit Array(const Shape& shape) : Array(Tensor::zeros(kDType, shape)) {}

  T operator[](int64_t index) const { return data_[index]; }
  T& operator[](int64_t index) { return data_[index]; }
  int64_t size() const { return tensor_.count(); }
  const Shape& shape() const { return tensor_.shape(); }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  T* data_;
};

using Reals = Array<double>;
using Ints = Array<int64_t>;

/// An optional parameter's elements, or `count` times `fallback`.
inline Reals reals_or(const OpCall& call, std::string_view parameter, int64_t count,
                      double fallback) {
  if (call.has(parameter)) {
    return Reals(call.tensor(parameter));
  }
  Reals filled(Shape{count});
  for (int64_t i = 0; i < count; ++i) {
    filled[i] = fallback;
  }
  return filled;
}

/// Arithmetic under which integers wrap, as they do in NumPy.
inline double add(double a, double b) {
  return a + b;
}
inline int64_t add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
inline double subtract(double a, double b) {
  return a - b;
}
inline int64_t subtract(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}
inline double multiply(double a, double b) {
  return a * b;
}
inline int64_t multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}
inline double divide(double a, double b) {
  return a / b;
}
/// Truncates. Division by zero gives zero.
inline int64_t divide(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? multiply(a, b) : a / b;
}

/// The larger or smaller value, or NaN if either is.
template <typename T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <typename T>
T smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

/// A tensor seen as the lines that run along one axis.
struct Lines {
  Lines(const Shape& shape, int axis)
      : outer(element_count(part(shape, 0, axis))),
        length(shape[axis]),
        inner(element_count(part(shape, axis + 1, static_cast<int>(shape.size())))) {}

  int64_t count() const { return outer * inner; }
  /// Where element `i` of a line lies.
  int64_t at(int64_t line, int64_t i) const {
    return (line / inner * length + i) * inner + line % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// Steps `index` to the next position in `shape`, in row-major order. False after the last.
inline bool advance(std::vector<int64_t>& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) {
      return true;
    }
    index[axis] = 0;
  }
  return false;
}

}  // namespace aneroid::ops
