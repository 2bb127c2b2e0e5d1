#include "verdict/difference.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace aneroid {
namespace {

/// Such as "[1, 0, 3]".
std::string index_text(int64_t index, const Shape& shape) {
  Shape place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    place[axis] = index % shape[axis];
  }
  return to_string(place);
}

template <typename T>
Difference difference_in(const Tensor& given, const Tensor& expected, double tolerance) {
  const std::span<const T> got(given.data<T>(), given.count());
  const std::span<const T> wanted(expected.data<T>(), expected.count());
  double scale = 0;
  for (const T value : wanted) {
    scale = std::isfinite(value) ? std::max(scale, std::abs(static_cast<double>(value))) : scale;
  }
  Difference result;
  std::optional<size_t> worst;
  double largest = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) {
      continue;
    }
    const double difference =
        std::abs(static_cast<double>(got[i]) - static_cast<double>(wanted[i]));
    const double gap = std::isnan(difference) ? INFINITY : difference;
    result.differing += std::is_integral_v<T> || gap > tolerance * scale ? 1 : 0;
    worst = gap >= largest ? i : worst;
    largest = std::max(largest, gap);
  }
  if (worst) {
    const auto show = [](T value) {
      return std::is_integral_v<T> ? fmt::format("{}", value)
                                   : fmt::format("{:.6g}", static_cast<double>(value));
    };
    result.error = largest == 0 ? 0 : largest / scale;
    result.largest = fmt::format("at {} it is {}, not {}",
                                 index_text(static_cast<int64_t>(*worst), given.shape()),
                                 show(got[*worst]), show(wanted[*worst]));
  }
  return result;
}

}  // namespace

Difference difference_of(const Tensor& given, const Tensor& expected, double tolerance) {
  const auto kind = [](DType dtype) { return std::pair{is_float(dtype), dtype == DType::Bool}; };
  if (given.shape() != expected.shape() || kind(given.dtype()) != kind(expected.dtype())) {
    return {.error = INFINITY,
            .largest =
                fmt::format("is {}, not {}", to_string(given.type()), to_string(expected.type())),
            .is_comparable = false};
  }
  if (given.dtype() == DType::F64 || expected.dtype() == DType::F64) {
    return difference_in<double>(given.as(DType::F64), expected.as(DType::F64), tolerance);
  }
  if (is_float(given.dtype())) {
    return difference_in<float>(given.as(DType::F32), expected.as(DType::F32), tolerance);
  }
  return difference_in<int64_t>(given.as(DType::I64), expected.as(DType::I64), 0);
}

}  // namespace aneroid
