#pragma once

#include "lower/aten/families.h"

// Complex numbers as two real tensors. real_parts.h says how a call has them.
namespace aneroid::lower {

struct Complex {
  Var re;
  /// Nothing if it is real, which saves half of a product.
  std::optional<Var> im;

  Var imaginary() const { return im ? *im : full(re.builder(), sizes(re), re.dtype(), 0); }
  /// The same linear function of each part.
  template <typename Map>
  Complex each(Map map) const {
    return {map(re), im ? std::optional(map(*im)) : std::nullopt};
  }
  /// Both parts, of one shape.
  Vars parts() const;
};

Complex complex_argument(Call c, const std::string& name);

Complex complex_product(const Complex& a, const Complex& b);
/// The same for any product that is linear in each side.
Complex complex_product(const Complex& a, const Complex& b,
                        const std::function<Var(Var, Var)>& times);

/// A discrete Fourier transform along the last axis.
struct Transform {
  /// What is longer is cut to this, and what is shorter counts as padded with zeros.
  Dim length;
  /// Of the exponent: -1 for a forward transform.
  int sign;
  /// The result is divided by this power of the length: 0, 0.5 or 1.
  double scaling;

  /// Its first `count` frequencies.
  Complex of(const Complex& x, const Dim& count) const;
  /// The real signal of which `x` is the lower half of the spectrum.
  Var of_half(const Complex& x) const;
};

}  // namespace aneroid::lower
