#include "tasks/agreement.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace aneroid {
namespace {

/// Such as "[1, 0, 3]".
std::string place_of(int64_t index, const Shape& shape) {
  Shape place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    place[axis] = index % shape[axis];
  }
  return to_string(place);
}

template <typename T>
Agreement compare_values(const Tensor& given, const Tensor& expected, double tolerance) {
  const std::span<const T> got(given.data<T>(), given.count());
  const std::span<const T> wanted(expected.data<T>(), expected.count());
  double scale = 0;
  for (const T value : wanted) {
    scale = std::isfinite(value) ? std::max(scale, std::abs(static_cast<double>(value))) : scale;
  }
  int64_t differing = 0;
  size_t worst = 0;
  double largest = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) {
      continue;
    }
    const double difference =
        std::abs(static_cast<double>(got[i]) - static_cast<double>(wanted[i]));
    const double gap = std::isnan(difference) ? INFINITY : difference;
    differing += std::is_integral_v<T> || gap > tolerance * scale ? 1 : 0;
    worst = gap >= largest ? i : worst;
    largest = std::max(largest, gap);
  }
  Agreement agreement{.error = largest == 0 ? 0 : largest / scale};
  if (differing > 0) {
    const auto show = [](T value) {
      return std::is_integral_v<T> ? fmt::format("{}", value)
                                   : fmt::format("{:.6g}", static_cast<double>(value));
    };
    agreement.mismatch = fmt::format("differs in {} of {}; at {} it is {}, not {}", differing,
                                     counted(given.count(), "value"),
                                     place_of(static_cast<int64_t>(worst), given.shape()),
                                     show(got[worst]), show(wanted[worst]));
  }
  return agreement;
}

}  // namespace

Agreement compare(const Tensor& given, const Tensor& expected, double tolerance) {
  const auto kind = [](DType dtype) { return std::pair{is_float(dtype), dtype == DType::Bool}; };
  if (given.shape() != expected.shape() || kind(given.dtype()) != kind(expected.dtype())) {
    return {.error = INFINITY,
            .mismatch =
                fmt::format("is {}, not {}", to_string(given.type()), to_string(expected.type()))};
  }
  if (is_float(given.dtype())) {
    return compare_values<double>(given.as(DType::F64), expected.as(DType::F64), tolerance);
  }
  return compare_values<int64_t>(given.as(DType::I64), expected.as(DType::I64), 0);
}

Agreements compare(const std::vector<Outputs>& given, const std::vector<Outputs>& expected,
                   double tolerance) {
  Agreements agreements;
  for (int step = 0; step < std::ssize(given); ++step) {
    for (int i = 0; i < std::max(std::ssize(given[step]), std::ssize(expected.at(step))); ++i) {
      const bool is_paired = i < std::ssize(given[step]) && i < std::ssize(expected[step]);
      Agreement agreement = is_paired
                                ? compare(given[step][i], expected[step][i], tolerance)
                                : Agreement{.error = INFINITY, .mismatch = "is on one side only"};
      agreement.step = step;
      agreement.output = i;
      agreements.push_back(std::move(agreement));
    }
  }
  return agreements;
}

bool all_hold(const Agreements& agreements) {
  return std::ranges::all_of(agreements, &Agreement::holds);
}

double largest_error(const Agreements& agreements) {
  return agreements.empty() ? 0 : std::ranges::max(agreements, {}, &Agreement::error).error;
}

void require_tolerance(double tolerance) {
  require(tolerance >= 0 && std::isfinite(tolerance),
          "the tolerance must be a number from 0 up, not {}", tolerance);
}

}  // namespace aneroid
