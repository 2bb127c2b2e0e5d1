// Fourier transforms, as the matrix products that the Neural Engine is for.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lower/aten/complex.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

/// A longer transform is split in two shorter ones. One of a prime length cannot be.
constexpr int64_t kLongestDirect = 1024;
constexpr int64_t kLongestPrime = 4096;

/// The `length`-th root of unity, to the power of each row times each column, and scaled.
Complex roots_of_unity(Var x, const Transform& transform, const Dim& rows, const Dim& columns) {
  Builder& builder = x.builder();
  if (!transform.length.is_known() || !rows.is_known() || !columns.is_known()) {
    const Var length = real(x, transform.length);
    const Var powers = binary("mod", unsqueeze(arange(builder, rows), 1) * arange(builder, columns),
                              whole(x, transform.length));
    const Var angles = cast(powers, DType::F32) * (transform.sign * 2 * std::numbers::pi / length);
    const Var scale = power(length, -transform.scaling);
    return {unary("cos", angles) * scale, unary("sin", angles) * scale};
  }
  const int64_t length = transform.length.known();
  const double scale = std::pow(static_cast<double>(length), -transform.scaling);
  const auto table = [&](int64_t quarters) {
    std::vector<double> values;
    for (int64_t row = 0; row < rows.known(); ++row) {
      for (int64_t column = 0; column < columns.known(); ++column) {
        // Exact where it is 0, so that what is real stays so, and has no angle of -pi.
        const int64_t phase = 4 * (row * column % length) - quarters * transform.sign * length;
        const bool is_zero = (phase + length) % (2 * length) == 0;
        values.push_back(is_zero
                             ? 0
                             : scale * std::cos(std::numbers::pi / 2 * static_cast<double>(phase) /
                                                static_cast<double>(length)));
      }
    }
    return builder.constant(Tensor::from_reals(DType::F32, shape_of({rows, columns}), values));
  };
  return {table(0), table(1)};
}

/// The largest factor up to the root.
int64_t middle_factor(int64_t length) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % factor != 0) {
    --factor;
  }
  return factor;
}

/// Cooley and Tukey's step: transforms the columns of a matrix, turns them, and then its rows.
Complex in_two_steps(const Transform& transform, const Complex& x, int64_t rows) {
  const Dim columns = transform.length / rows;
  const Dims batch = part(sizes(x.re), 0, x.re.rank() - 1);
  const auto turned = [](Var part) { return swap_axes(part, 1, 2); };
  const Complex matrix = x.each([&](Var part) {
    return turned(reshape(padded(part, -1, 0, transform.length - size(part, -1)),
                          {product(batch), rows, columns}));
  });
  const Complex first = Transform{rows, transform.sign, transform.scaling}.of(matrix, rows);
  const Complex twisted = complex_product(
      first, roots_of_unity(x.re, {transform.length, transform.sign, 0}, columns, rows));
  const Complex second =
      Transform{columns, transform.sign, transform.scaling}.of(twisted.each(turned), columns);
  return second.each(
      [&](Var part) { return reshape(turned(part), joined(batch, {transform.length})); });
}

enum class Sides : uint8_t { Both, FromReal, ToReal };

/// Transforms each of `axes` to its length. The last of them is the one that is halved.
Vars transformed(Complex x, const Ints& axes, const Dims& lengths, int sign, double scaling,
                 Sides sides) {
  for (size_t done = 0; done < axes.size(); ++done) {
    const size_t i = sides == Sides::ToReal ? done : axes.size() - 1 - done;
    const bool is_halved = i + 1 == axes.size() && sides != Sides::Both;
    const auto swapped = [&](Var part) { return swap_axes(part, axes[i], -1); };
    const Transform transform{lengths[i], sign, scaling};
    if (is_halved && sides == Sides::ToReal) {
      return {swapped(transform.of_half(x.each(swapped)))};
    }
    x = transform.of(x.each(swapped), is_halved ? lengths[i] / 2 + 1 : lengths[i]).each(swapped);
  }
  return x.parts();
}

/// `usual_axes` is how many of the last axes it takes unless told; 0 for all.
Vars public_transform(Call c, int usual_axes, int sign, Sides sides) {
  const Complex x = complex_argument(c, "self");
  const std::string_view size_name = usual_axes == 1 ? "n" : "s";
  Dims lengths = c.has(size_name) ? c.dim_list(size_name) : Dims();
  const int64_t count =
      usual_axes > 0 ? usual_axes : (lengths.empty() ? x.re.rank() : std::ssize(lengths));
  const Ints axes = c.has("dim") ? c.integers("dim") : iota(-count, 0);
  require(lengths.empty() || lengths.size() == axes.size(), "`s` and `dim` differ in length");
  lengths.resize(axes.size(), -1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim own = size(x.re, axes[i]);
    const bool is_half = sides == Sides::ToReal && i + 1 == axes.size();
    lengths[i] = !lengths[i].is(-1) ? lengths[i] : (is_half ? (own - 1) * 2 : own);
  }
  const std::string norm = c.text("norm", "backward");
  const double scaling = norm == "ortho" ? 0.5 : ((norm == "forward") == (sign < 0) ? 1 : 0);
  return transformed(x, axes, lengths, sign, scaling, sides);
}

/// The forms that those decompose to.
Vars core_transform(Call c, int sign, Sides sides) {
  const Complex x = complex_argument(c, "self");
  const Ints axes = c.integers("dim");
  Dims lengths;
  std::ranges::transform(axes, std::back_inserter(lengths),
                         [&](int64_t axis) { return size(x.re, axis); });
  if (c.has("last_dim_size") && !lengths.empty()) {
    lengths.back() = c.arg("last_dim_size").dim();
  }
  return transformed(x, axes, lengths, sign, c.real("normalization") / 2, sides);
}

}  // namespace

Complex Transform::of(const Complex& x, const Dim& count) const {
  require(!length.is_known() || (length.known() > 0 && length.known() <= 1 << 24),
          "cannot transform {} values", length.or_unknown());
  const Dim used = least_of(size(x.re, -1), length);
  const Complex cut =
      x.each([&](Var part) { return used == size(part, -1) ? part : narrow(part, -1, 0, used); });
  if (length.is_known() && length.known() > kLongestDirect) {
    if (const int64_t rows = middle_factor(length.known()); rows > 1) {
      return in_two_steps(*this, cut, rows).each([&](Var part) {
        return narrow(part, -1, 0, count);
      });
    }
    require(length.known() <= kLongestPrime,
            "its length has the prime factor {}; pad it to a rounder one", length.known());
  }
  return complex_product(cut, roots_of_unity(x.re, *this, count, used),
                         [](Var a, Var b) { return matmul(a, b, true); });
}

Var Transform::of_half(const Complex& x) const {
  // Each frequency stands for its mirror image too, unless it is its own.
  const Dim count = least_of(size(x.re, -1), length / 2 + 1);
  const Var twice = arange(x.re.builder(), count) * 2;
  const Var is_single = equal(twice, 0) | equal(twice, whole(twice, length));
  const Var weights = 2 - cast(is_single, DType::F32);
  return of(x.each([&](Var part) { return narrow(part, -1, 0, count) * weights; }), length).re;
}

Family fourier_ops() {
  Family family = {
      {"_fft_c2c", "self dim normalization forward | self_imag",
       [](Call c) { return core_transform(c, c.flag("forward") ? -1 : 1, Sides::Both); }},
      {"_fft_c2r", "self dim normalization last_dim_size | self_imag",
       [](Call c) { return core_transform(c, 1, Sides::ToReal); }},
      {"_fft_r2c", "self dim normalization onesided | self_imag",
       [](Call c) {
         return core_transform(c, -1, c.flag("onesided") ? Sides::FromReal : Sides::Both);
       }},
  };
  const auto add = [&](std::string_view names, int sign, Sides sides) {
    const std::vector<std::string_view> each = split(names, ' ');
    for (int i = 0; i < 3; ++i) {
      family.push_back({each.at(i), "self self_imag n s dim norm",
                        [=](Call c) { return public_transform(c, i, sign, sides); }});
    }
  };
  add("fft_fftn fft_fft fft_fft2", -1, Sides::Both);
  add("fft_ifftn fft_ifft fft_ifft2", 1, Sides::Both);
  add("fft_rfftn fft_rfft fft_rfft2", -1, Sides::FromReal);
  add("fft_irfftn fft_irfft fft_irfft2", 1, Sides::ToReal);
  add("fft_hfftn fft_hfft fft_hfft2", -1, Sides::ToReal);
  add("fft_ihfftn fft_ihfft fft_ihfft2", 1, Sides::FromReal);
  return family;
}

}  // namespace aneroid::lower
