// The engine computes some activations as straight lines between 33 knots. The knots are those that
// Apple's compiler emits, as joshuaswarren/mil-hwx-compiler reports them for the M1 and the M4.
// What happens outside them is inferred, and so is the last bit.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "runtime/engine/engine.h"
#include "support/small_floats.h"

namespace aneroid::engine {
namespace {

constexpr int kPieces = 32;
using Knots = std::array<double, kPieces + 1>;

constexpr Knots kGeluKnots = {
    0,        -0.000399, -0.0007553, -0.001792, -0.003876, -0.00794, -0.01513, -0.02704,  -0.0449,
    -0.06964, -0.10004,  -0.1324,    -0.1599,   -0.1724,   -0.1567,  -0.1064,  -0.000754, 0.1436,
    0.3433,   0.5776,    0.84,       1.117,     1.4,       1.681,    1.955,    2.223,     2.484,
    2.742,    2.996,     3.248,      3.5,       3.75,      4};
constexpr Knots kSiluKnots = {
    -0.002344, -0.004265, -0.006245, -0.009636, -0.01461, -0.02211, -0.03305, -0.04898,  -0.07117,
    -0.10187,  -0.1416,   -0.1895,   -0.2394,   -0.2773,  -0.2734,  -0.2036,  -0.001704, 0.2964,
    0.7266,    1.223,     1.761,     2.31,      2.857,    3.398,    3.93,     4.45,      4.97,
    5.477,     5.984,     6.492,     6.992,     7.496,    7.996};

double halved(double value) {
  return round_to_half(static_cast<float>(value));
}

/// `x` lies from `low` to `high`, and `knot` is given the number of one.
template <typename Knot>
double between_knots(double x, double low, double high, Knot knot) {
  const double place = (x - low) / (high - low) * kPieces;
  const int piece = std::min(static_cast<int>(place), kPieces - 1);
  return std::lerp(halved(knot(piece)), halved(knot(piece + 1)), place - piece);
}

struct Line {
  double slope;
  double intercept;

  double operator()(double x) const { return halved(slope) * x + halved(intercept); }
};

double table_sigmoid(double x) {
  if (x < -8) {
    return x <= halved(-9.94) ? 0 : Line{0.0001731, 0.00172}(x);
  }
  if (x > 8) {
    return x >= halved(8.32) ? 1 : Line{0.001524, 0.9873}(x);
  }
  return between_knots(x, -8, 8, [](int i) { return 1 / (1 + std::exp(8 - i / 2.0)); });
}

double table_tanh(double x) {
  const auto knot = [](int i) { return std::tanh(i / 8.0); };
  return std::copysign(std::abs(x) >= 4 ? 1 : between_knots(std::abs(x), 0, 4, knot), x);
}

double table_gelu(double x) {
  return std::abs(x) > 4 ? std::max(x, 0.0)
                         : between_knots(x, -4, 4, [](int i) { return kGeluKnots.at(i); });
}

double table_silu(double x) {
  if (x < -8) {
    return x <= halved(-10.2) ? 0 : Line{-0.001065, -0.01087}(x);
  }
  return x > 8 ? Line{1, -0.003906}(x)
               : between_knots(x, -8, 8, [](int i) { return kSiluKnots.at(i); });
}

/// The table has one octave.
double table_exp(double x) {
  const double power = halved(x * std::numbers::log2e);
  if (power <= -25 || power >= 16) {
    return power < 0 ? 0 : INFINITY;
  }
  const auto knot = [](int i) { return std::exp2(static_cast<double>(i) / kPieces); };
  return std::exp2(std::floor(power)) * between_knots(power - std::floor(power), 0, 1, knot);
}

template <double (*Activation)(double)>
const std::vector<float>* tabulated() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1U << 16U);
    for (size_t bits = 0; bits < values.size(); ++bits) {
      const float x = half_to_float(bits);
      values[bits] = std::isnan(x) ? x : static_cast<float>(halved(Activation(x)));
    }
    return values;
  }();
  return &table;
}

}  // namespace

const std::vector<float>* table_of(std::string_view type) {
  using Entry = std::pair<std::string_view, const std::vector<float>* (*)()>;
  static constexpr std::array<Entry, 5> kTables = {{{"sigmoid", tabulated<table_sigmoid>},
                                                    {"tanh", tabulated<table_tanh>},
                                                    {"gelu", tabulated<table_gelu>},
                                                    {"silu", tabulated<table_silu>},
                                                    {"exp", tabulated<table_exp>}}};
  const auto* found = std::ranges::find(kTables, type, &Entry::first);
  return found != kTables.end() ? found->second() : nullptr;
}

}  // namespace aneroid::engine
