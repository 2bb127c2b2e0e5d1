#include "ir/tensor.h"

#include <algorithm>
#include <utility>

#include "ir/elements.h"
#include "support/buffer_pool.h"
#include "support/error.h"

namespace aneroid {
namespace {

template <typename T>
Tensor converted(DType from, const std::vector<T>& values, DType to, Shape shape) {
  Tensor tensor = Tensor::allocate(to, std::move(shape));
  require(std::ssize(values) == tensor.count(), "{} values do not fill the shape {}", values.size(),
          to_string(tensor.shape()));
  convert_elements(from, values.data(), 0, to, tensor.mutable_data<uint8_t>(), tensor.count());
  return tensor;
}

template <typename T>
std::vector<T> to_vector(const Tensor& tensor, DType dtype) {
  const Bytes bytes = tensor.bytes();
  std::vector<T> values(tensor.count());
  convert_elements(tensor.dtype(), bytes.data(), 0, dtype, values.data(), tensor.count());
  return values;
}

Bytes packed_run(DType dtype, const Bytes& source, int64_t first, int64_t count) {
  const bool is_all = first == 0 && std::cmp_equal(source.size(), byte_size(dtype, count));
  if (is_all || (first * bits_of(dtype) % 8 == 0 && count * bits_of(dtype) % 8 == 0)) {
    return source.slice(byte_size(dtype, first), byte_size(dtype, count));
  }
  Tensor repacked = Tensor::allocate(dtype, {count});
  convert_elements(dtype, source.data(), first, dtype, repacked.mutable_data<uint8_t>(), count);
  return repacked.bytes();
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), count_(element_count(shape_)) {
  if (count_ < 0) {
    fail("a tensor cannot have the shape {}", to_string(shape_));
  }
}

Tensor::Tensor(DType dtype, Shape shape, Bytes bytes) : Tensor(dtype, std::move(shape)) {
  if (dtype == DType::String || std::cmp_not_equal(bytes.size(), byte_size())) {
    fail("{} takes {} bytes, but has {}", to_string(type()), byte_size(), bytes.size());
  }
  bytes_ = std::move(bytes);
}

Tensor Tensor::allocate(DType dtype, Shape shape) {
  require(dtype != DType::String, "strings are not supported here");
  Tensor tensor(dtype, std::move(shape));
  std::shared_ptr<uint8_t> buffer = allocate_buffer(tensor.byte_size());
  const uint8_t* data = buffer.get();
  tensor.bytes_ = Bytes(std::move(buffer), data, tensor.byte_size());
  tensor.allocated_ = true;
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor = allocate(dtype, std::move(shape));
  std::fill_n(tensor.mutable_data<uint8_t>(), tensor.byte_size(), 0);
  return tensor;
}

Tensor Tensor::from_ints(DType dtype, Shape shape, const std::vector<int64_t>& values) {
  return converted(DType::I64, values, dtype, std::move(shape));
}

Tensor Tensor::from_reals(DType dtype, Shape shape, const std::vector<double>& values) {
  return converted(DType::F64, values, dtype, std::move(shape));
}

Tensor Tensor::from_strings(Shape shape, std::vector<std::string> values) {
  Tensor tensor(DType::String, std::move(shape));
  require(std::ssize(values) == tensor.count(), "{} strings do not fill {} places", values.size(),
          tensor.count());
  tensor.strings_ = std::make_shared<const std::vector<std::string>>(std::move(values));
  return tensor;
}

Tensor Tensor::streamed(DType dtype, Shape shape, std::function<Bytes(int64_t, int64_t)> produce) {
  Tensor tensor(dtype, std::move(shape));
  tensor.produce_ =
      std::make_shared<const std::function<Bytes(int64_t, int64_t)>>(std::move(produce));
  tensor.streams_ = true;
  return tensor;
}

Tensor Tensor::deferred(DType dtype, Shape shape, std::function<Bytes()> produce) {
  Tensor tensor = streamed(dtype, std::move(shape),
                           [dtype, produce = std::move(produce)](int64_t first, int64_t count) {
                             return packed_run(dtype, produce(), first, count);
                           });
  tensor.streams_ = false;
  return tensor;
}

Tensor Tensor::missing(DType dtype, Shape shape, std::shared_ptr<const std::string> reason) {
  Tensor tensor(dtype, std::move(shape));
  tensor.missing_ = std::move(reason);
  return tensor;
}

Bytes Tensor::bytes() const {
  if (missing_) {
    throw Error(*missing_);
  }
  if (!produce_) {
    return bytes_;
  }
  Bytes produced = (*produce_)(0, count_);
  ANEROID_ASSERT(std::cmp_equal(produced.size(), byte_size()));
  return produced;
}

Tensor Tensor::elements(int64_t first, int64_t count) const {
  ANEROID_ASSERT(first >= 0 && count >= 0 && first + count <= count_);
  return {dtype_,
          {count},
          produce_ ? (*produce_)(first, count) : packed_run(dtype_, bytes(), first, count)};
}

bool Tensor::is_readable_in_place() const {
  const uintptr_t alignment = std::max(bits_of(dtype_) / 8, 1);
  return !missing_ && !produce_ && reinterpret_cast<uintptr_t>(bytes_.data()) % alignment == 0;
}

const void* Tensor::aligned_data(size_t element_size) const {
  ANEROID_ASSERT(is_readable_in_place());
  ANEROID_ASSERT(element_size == 1 || std::cmp_equal(element_size * 8, bits_of(dtype_)));
  return bytes_.data();
}

Tensor Tensor::as(DType dtype) const {
  if (dtype == dtype_) {
    if (is_readable_in_place()) {
      return *this;
    }
    const Tensor loaded(dtype_, shape_, bytes());
    return loaded.is_readable_in_place() ? loaded : loaded.clone();
  }
  const Bytes source = bytes();
  Tensor result = allocate(dtype, shape_);
  convert_elements(dtype_, source.data(), 0, dtype, result.mutable_data<uint8_t>(), count_);
  return result;
}

Tensor Tensor::lazily_as(DType dtype) const {
  if (dtype == dtype_) {
    return *this;
  }
  if (missing_) {
    return missing(dtype, shape_, missing_);
  }
  Tensor source = narrowest();
  if (source.dtype() == dtype) {
    return source;
  }
  Tensor result = streamed(dtype, shape_, [source, dtype](int64_t first, int64_t count) {
    return source.elements(first, count).as(dtype).bytes();
  });
  result.streams_ = source.is_streamed();
  const bool holds_all = is_float(dtype) ? is_float(source.dtype())
                                         : is_signed_integer(dtype) && !is_float(source.dtype());
  if (holds_all && bits_of(dtype) > bits_of(source.dtype())) {
    result.narrow_ = std::make_shared<const Tensor>(source);
  }
  return result;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != count_) {
    fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  }
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::rows(int64_t begin, int64_t end) const {
  ANEROID_ASSERT(rank() > 0 && 0 <= begin && begin <= end && end <= shape_[0]);
  Shape shape = shape_;
  shape[0] = end - begin;
  if (missing_) {
    return missing(dtype_, shape, missing_);
  }
  if (narrow_) {
    return narrowest().rows(begin, end).lazily_as(dtype_);
  }
  const int64_t first = count_ == 0 ? 0 : begin * (count_ / shape_[0]);
  Tensor result = streamed(dtype_, shape, [whole = *this, first](int64_t from, int64_t count) {
    return whole.elements(first + from, count).bytes();
  });
  result.streams_ = is_streamed();
  return result;
}

Tensor Tensor::clone() const {
  if (strings_) {
    return *this;
  }
  const Bytes source = bytes();
  Tensor copy = allocate(dtype_, shape_);
  std::copy_n(source.data(), source.size(), copy.mutable_data<uint8_t>());
  return copy;
}

std::vector<int64_t> Tensor::to_ints() const {
  return to_vector<int64_t>(*this, DType::I64);
}

std::vector<double> Tensor::to_reals() const {
  return to_vector<double>(*this, DType::F64);
}

const std::vector<std::string>& Tensor::strings() const {
  require(strings_ != nullptr, "expected a string, not {}", name_of(dtype_));
  return *strings_;
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_ || has_data() != other.has_data()) {
    return false;
  }
  if (!has_data()) {
    return true;
  }
  return strings_ ? strings() == other.strings() : bytes().view() == other.bytes().view();
}

Tensor int_scalar(int64_t value) {
  return Tensor::from_ints(DType::I32, {}, {value});
}

Tensor int_vector(const std::vector<int64_t>& values) {
  return Tensor::from_ints(DType::I32, {std::ssize(values)}, values);
}

Tensor bool_scalar(bool value) {
  return Tensor::from_ints(DType::Bool, {}, {value ? 1 : 0});
}

Tensor bool_vector(const std::vector<bool>& values) {
  return Tensor::from_ints(DType::Bool, {std::ssize(values)}, {values.begin(), values.end()});
}

Tensor real_scalar(DType dtype, double value) {
  return Tensor::from_reals(dtype, {}, {value});
}

Tensor string_scalar(std::string_view value) {
  return Tensor::from_strings({}, {std::string(value)});
}

}  // namespace aneroid
