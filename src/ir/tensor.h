#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/type.h"
#include "support/bytes.h"

namespace aneroid {

/// Packed, row-major data with its dtype and shape. Copies share the data, which is immutable once
/// its maker has filled it. A weight is a view into a mapped file, at any alignment, or is
/// deferred: found or computed only when its bytes are asked for.
class Tensor {
 public:
  /// An empty fp32 vector.
  Tensor() = default;
  /// A view of `bytes`. Throws an Error if their number does not match the shape.
  Tensor(DType dtype, Shape shape, Bytes bytes);

  /// Aligned, uninitialised storage, to be filled through `mutable_data`.
  static Tensor allocate(DType dtype, Shape shape);
  static Tensor zeros(DType dtype, Shape shape);
  /// The values converted to `dtype`.
  static Tensor from_ints(DType dtype, Shape shape, const std::vector<int64_t>& values);
  static Tensor from_reals(DType dtype, Shape shape, const std::vector<double>& values);
  static Tensor from_strings(Shape shape, std::vector<std::string> values);
  /// A tensor whose bytes `produce` makes each time that they are needed.
  static Tensor deferred(DType dtype, Shape shape, std::function<Bytes()> produce);
  /// The same where `produce` can make any run of elements, given the first and their count, so
  /// that the whole need never be in memory.
  static Tensor streamed(DType dtype, Shape shape, std::function<Bytes(int64_t, int64_t)> produce);
  /// A weight that is not at hand. Reading it throws an Error with `reason`.
  static Tensor missing(DType dtype, Shape shape, std::shared_ptr<const std::string> reason);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t count() const { return count_; }
  int64_t byte_size() const { return aneroid::byte_size(dtype_, count_); }
  Type type() const { return {dtype_, shape_}; }

  /// False for a missing weight.
  bool has_data() const { return missing_ == nullptr; }
  /// The packed data, at any alignment.
  Bytes bytes() const;
  /// `count` elements from `first` on, as a vector.
  Tensor elements(int64_t first, int64_t count) const;
  /// Whether a run of elements costs only its own share of the work.
  bool is_streamed() const { return streams_ || !produce_; }

  /// The same values as `dtype`, in memory that `data` can read; no copy if they already are.
  /// Floats round to nearest and truncate to integers, saturating at int64's range; integers wrap;
  /// whatever is not zero is true.
  Tensor as(DType dtype) const;
  /// The same conversion, made each time that the result is read. Widening and then narrowing
  /// again costs no more than converting once.
  Tensor lazily_as(DType dtype) const;
  /// What this is a lazy, exact widening of; else itself.
  Tensor narrowest() const { return narrow_ ? narrow_->reshaped(shape_) : *this; }
  /// The same data under another shape of as many elements.
  Tensor reshaped(Shape shape) const;
  /// Elements `begin` to `end` of the first axis. Reads nothing until the result is read.
  Tensor rows(int64_t begin, int64_t end) const;
  /// A copy that shares nothing, for data that is only borrowed.
  Tensor clone() const;

  /// The elements of a tensor that came from `allocate`, `zeros`, `clone` or `as`.
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(aligned_data(sizeof(T)));
  }
  /// For filling a tensor that `is_writable`.
  template <typename T>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }
  /// Whether this tensor allocated its storage and nothing else shares it.
  bool is_writable() const { return allocated_ && bytes_.is_sole_owner(); }

  /// Every element, converted as by `as`.
  std::vector<int64_t> to_ints() const;
  std::vector<double> to_reals() const;
  /// The elements of a String tensor.
  const std::vector<std::string>& strings() const;

  /// Whether dtype, shape and bits are the same. Missing weights equal each other.
  bool operator==(const Tensor& other) const;

 private:
  Tensor(DType dtype, Shape shape);
  const void* aligned_data(size_t element_size) const;
  bool is_readable_in_place() const;

  DType dtype_ = DType::F32;
  bool allocated_ = false;
  bool streams_ = false;
  Shape shape_{0};
  int64_t count_ = 0;
  Bytes bytes_;
  std::shared_ptr<const std::function<Bytes(int64_t, int64_t)>> produce_;
  /// What a deferred tensor is an exact widening of, if anything.
  std::shared_ptr<const Tensor> narrow_;
  std::shared_ptr<const std::string> missing_;
  std::shared_ptr<const std::vector<std::string>> strings_;
};

/// Scalars and vectors in the dtypes that MIL's parameters take.
Tensor int_scalar(int64_t value);
Tensor int_vector(const std::vector<int64_t>& values);
Tensor bool_scalar(bool value);
Tensor bool_vector(const std::vector<bool>& values);
Tensor real_scalar(DType dtype, double value);
Tensor string_scalar(std::string_view value);

}  // namespace aneroid
