// Special functions, from the series and recurrences in Abramowitz and Stegun (1964).
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

using std::numbers::pi;

/// From the highest power down.
Var polynomial(Var x, const std::vector<double>& coefficients) {
  Var sum = like(x, 0);
  for (const double coefficient : coefficients) {
    sum = (known_number(sum) == 0 ? sum : sum * x) + coefficient;
  }
  return sum;
}

/// How far an argument is moved up, to where the asymptotic series are exact in fp32.
constexpr int kShift = 6;

/// pi times the distance to the nearest whole number, which keeps a sine of it accurate.
Var reduced_angle(Var x) {
  return (x - unary("round", x)) * pi;
}

Var log_gamma(Var x) {
  const Var z = where(less(x, 0.5), 1 - x, x);
  const Var far = z + kShift;
  Var sum = (far - 0.5) * log(far) - far + 0.5 * std::log(2 * pi) +
            polynomial(1 / (far * far), {1.0 / 1260, -1.0 / 360, 1.0 / 12}) / far;
  for (int k = 0; k < kShift; ++k) {
    sum = sum - log(z + k);
  }
  const Var reflected = log(pi / abs(unary("sin", reduced_angle(x)))) - sum;
  return where(equal(abs(x), INFINITY), INFINITY, where(less(x, 0.5), reflected, sum));
}

Var digamma(Var x) {
  const Var z = where(less(x, 0), 1 - x, x);
  const Var far = z + kShift;
  Var sum =
      log(far) - 0.5 / far - polynomial(1 / (far * far), {1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  for (int k = 0; k < kShift; ++k) {
    sum = sum - 1 / (z + k);
  }
  const Var angle = reduced_angle(x);
  return where(less(x, 0), where(equal(angle, 0), NAN, sum - pi / unary("tan", angle)), sum);
}

/// Hurwitz's, the sum of (q + k)^-s, by the formula of Euler and Maclaurin.
Var zeta(Var s, Var q) {
  constexpr int kTerms = 10;
  const Var far = q + kTerms;
  const Var last = binary("pow", far, -s);
  Var sum = last * (far / (s - 1) + 0.5);
  Var term = last * s / far;
  double order = 0;
  for (const double bernoulli : {1.0 / 12, -1.0 / 720, 1.0 / 30240, -1.0 / 1209600}) {
    sum = sum + term * bernoulli;
    term = term * (s + (order + 1)) * (s + (order + 2)) / (far * far);
    order += 2;
  }
  for (int k = kTerms - 1; k >= 0; --k) {
    sum = sum + binary("pow", q + k, -s);
  }
  return sum;
}

Lowered polygamma(Call c) {
  const auto order = static_cast<double>(c.per_axis("n", 1, 0, {})[0]);
  const Var x = c.value("self");
  if (order == 0) {
    return digamma(x);
  }
  // Below 0, the terms are those from its fraction up, and the mirror images of those in between.
  const Var s = like(x, order + 1);
  const double mirrored = std::fmod(order, 2) == 1 ? 1 : -1;
  const Var fraction = x - floor(x);
  const Var below = zeta(s, fraction) + (zeta(s, 1 - fraction) - zeta(s, 1 - x)) * mirrored;
  return where(less(x, 0), below, zeta(s, x)) * (mirrored * std::tgamma(order + 1));
}

Lowered multivariate_log_gamma(Call c) {
  const int64_t order = c.per_axis("p", 1, 1, {})[0];
  const Var terms = log_gamma(unsqueeze(c.x(), -1) - ramp(c.builder(), order) * 0.5);
  return reduce("reduce_sum", terms, {-1}, false) +
         static_cast<double>(order * (order - 1)) / 4 * std::log(pi);
}

/// exp(x^2) erfc(x) for x from 0 up. Past 1.5, where `1 - erf` has lost its digits, it is Laplace's
/// continued fraction.
Var scaled_erfc_of_positive(Var x) {
  const Var far = maximum(x, 1.5);
  Var fraction = far;
  for (int k = 20; k > 0; --k) {
    fraction = far + (k / 2.0) / fraction;
  }
  const Var near = minimum(x, 1.5);
  return where(less(x, 1.5), exp(near * near) * (1 - unary("erf", near)),
               std::numbers::inv_sqrtpi / fraction);
}

Var scaled_erfc(Var x) {
  const Var tail = scaled_erfc_of_positive(abs(x));
  return where(less(x, 0), exp(x * x) * 2 - tail, tail);
}

Var log_normal_tail(Var x) {
  const Var t = abs(x) * (1 / std::numbers::sqrt2);
  const Var log_tail = log(scaled_erfc_of_positive(t) * 0.5) - t * t;
  return where(less(x, 0), log_tail, log1p(-exp(log_tail)));
}

/// The x from 0 up whose erfc is `tail`, by Newton's steps on its logarithm, which is nearly a
/// parabola.
Var inverse_erfc(Var tail) {
  const Var wanted = log(tail);
  Var x = sqrt(-wanted) * 0.8;
  for (int step = 0; step < 4; ++step) {
    const Var scaled = scaled_erfc_of_positive(x);
    x = x + (log(scaled) - x * x - wanted) * scaled * (0.5 / std::numbers::inv_sqrtpi);
  }
  return where(equal(tail, 0), INFINITY, x);
}

Var inverse_erf(Var y) {
  // Near 0, `1 - y` would lose the digits that the series keeps.
  const Var series =
      y * polynomial(y * y, {7 * pi * pi / 480, pi / 12, 1}) * (0.5 / std::numbers::inv_sqrtpi);
  return where(less(abs(y), 0.1), series, unary("sign", y) * inverse_erfc(1 - abs(y)));
}

Var normal_quantile(Var p) {
  return unary("sign", p - 0.5) * inverse_erfc(minimum(p, 1 - p) * 2) * std::numbers::sqrt2;
}

/// The modified Bessel function of the first kind, times exp(-|x|).
template <int kOrder>
Var scaled_bessel(Var x) {
  constexpr double kFar = 10;
  const Var near = minimum(abs(x), kFar);
  Var series = like(x, 1);
  for (int k = 20; k > 0; --k) {
    series = series * (near * near * 0.25) / (k * (k + kOrder)) + 1;
  }
  const Var far = maximum(abs(x), kFar);
  Var asymptote = like(x, 1);
  for (int k = 8; k > 0; --k) {
    asymptote = asymptote * (((2 * k - 1) * (2 * k - 1) - 4 * kOrder) / (8.0 * k)) / far + 1;
  }
  const Var value =
      where(less(abs(x), kFar), (kOrder == 0 ? series : series * near * 0.5) * exp(-near),
            asymptote * rsqrt(far * (2 * pi)));
  return kOrder == 0 ? value : value * unary("sign", x);
}

template <int kOrder>
Var modified_bessel(Var x) {
  return scaled_bessel<kOrder>(x) * exp(abs(x));
}

Lowered kaiser_window(Call c) {
  const int64_t length = c.integer("window_length");
  if (length <= 1) {
    return full(c.builder(), {length}, DType::F32, 1);
  }
  const auto period = static_cast<double>(length - (c.flag("periodic", true) ? 0 : 1));
  const Var place = ramp(c.builder(), length) * (2 / period) - 1;
  const Var beta = c.value("beta", 12);
  return modified_bessel<0>(beta * sqrt(maximum(1 - place * place, 0))) / modified_bessel<0>(beta);
}

AtenOp special(std::string_view names, Var (*compute)(Var)) {
  return in_fp32({names, "self", [compute](Call c) { return compute(c.x()); }});
}

}  // namespace

Family special_ops() {
  return {
      special("digamma special_digamma special_psi", digamma),
      special("erfinv special_erfinv", inverse_erf),
      special("i0 special_i0 special_modified_bessel_i0", modified_bessel<0>),
      special("special_i1 special_modified_bessel_i1", modified_bessel<1>),
      special("special_i0e", scaled_bessel<0>),
      special("special_i1e", scaled_bessel<1>),
      special("lgamma special_gammaln", log_gamma),
      special("special_erfcx", scaled_erfc),
      special("special_log_ndtr", log_normal_tail),
      special("special_ndtri", normal_quantile),
      {"special_ndtr", "self",
       [](Call c) { return unary("erf", c.x() * (1 / std::numbers::sqrt2)) * 0.5 + 0.5; }},
      in_fp32({"mvlgamma special_multigammaln", "self p", multivariate_log_gamma}),
      in_fp32({"polygamma special_polygamma", "n self", polygamma}),
      {"kaiser_window", "window_length periodic beta", kaiser_window},
  };
}

}  // namespace aneroid::lower
