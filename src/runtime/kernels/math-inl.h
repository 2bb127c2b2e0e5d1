// Functions of vectors, each within a few units in fp32's last place, and with NaN kept. Highway's
// own lose NaN and the ends of the range. Included once for each target.
#if defined(ANEROID_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANEROID_MATH_INL_H
#undef ANEROID_MATH_INL_H
#else
#define ANEROID_MATH_INL_H
#endif

#include <numbers>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace aneroid::kernels::HWY_NAMESPACE {

/// The polynomial with these coefficients, lowest power first.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// 2^n, for n from -126 to 127.
HWY_INLINE Vector power_of_two(IntVector n) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(n, hn::Set(Ints(), 127))));
}

/// Floats near this are whole numbers, so adding it rounds, and leaves n + 127 in the low bits.
constexpr float kRounder = 0x1.8p23F + 127;

/// Splits exp(x), for x within 200 of zero, into the result times 2^n. `shifted` is n + kRounder.
HWY_INLINE Vector reduced_exp(Vector x, Vector& shifted) {
  shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const Vector whole = hn::Sub(shifted, splat(kRounder));
  // ln 2 in two parts, of which the first multiplies exactly.
  const Vector r =
      hn::NegMulAdd(whole, splat(0x1.7f7d1cp-20F), hn::NegMulAdd(whole, splat(0x1.62e4p-1F), x));
  // A least-squares fit on [-0.35, 0.35].
  return polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665108F, 0.0416662536F, 0.0083697857F,
                    0.00139472256F);
}

HWY_INLINE Vector exp_of(Vector x) {
  Vector shifted;
  const Vector fraction = reduced_exp(at_most(at_least(x, splat(-105)), splat(89)), shifted);
  // Masked, so that the bits of a NaN cannot overflow the arithmetic on n.
  const IntVector n = hn::Sub(hn::And(hn::BitCast(Ints(), shifted), hn::Set(Ints(), 0x7FFFFF)),
                              hn::Set(Ints(), 0x400000 + 127));
  // In two steps, to reach both the subnormals and infinity.
  const IntVector half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(fraction, power_of_two(half)), power_of_two(hn::Sub(n, half)));
}

/// exp(x) for x <= 0. Gives zero in place of subnormals, which slow some processors a hundredfold.
HWY_INLINE Vector decay(Vector x) {
  Vector shifted;
  const Vector fraction = reduced_exp(x, shifted);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87)), hn::Mul(fraction, hn::BitCast(Floats(), power)));
}

HWY_INLINE Vector sigmoid_of(Vector x) {
  const Vector small = decay(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(splat(1), small));
}

HWY_INLINE Vector tanh_of(Vector x) {
  const Vector small = decay(hn::Mul(splat(-2), hn::Abs(x)));
  const Vector far = hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small));
  // Near zero that difference cancels, so Taylor's series takes over.
  const Vector near = hn::Mul(x, polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315,
                                            62.0F / 2835, -1382.0F / 155925));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.3F)), near, hn::CopySign(far, x));
}

/// erfc(z) for z >= 0, given z^2. The polynomial is a fit of erfc(z) exp(z^2) / t for z up to 10.
HWY_INLINE Vector erfc_of(Vector z, Vector square) {
  const Vector t = hn::Div(splat(2), hn::Add(splat(2), z));
  return hn::Mul(
      hn::Mul(t, decay(hn::Neg(square))),
      polynomial(t, 0.282081902F, 0.282462448F, 0.242413431F, 0.205633968F, -0.0340736806F,
                 0.289532691F, -0.497749925F, 0.289904326F, -0.06020521F));
}

HWY_INLINE Vector erf_of(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector far = hn::Sub(splat(1), erfc_of(hn::Abs(x), square));
  const Vector near =
      hn::Mul(hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>)),
              polynomial(square, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320));
  return hn::IfThenElse(hn::Lt(square, splat(0.25F)), near, hn::CopySign(far, x));
}

HWY_INLINE Vector gelu_of(Vector x) {
  const Vector z = hn::Mul(hn::Abs(x), splat(std::numbers::sqrt2_v<float> / 2));
  const Vector tail = hn::Mul(splat(0.5F), erfc_of(z, hn::Mul(hn::Mul(x, splat(0.5F)), x)));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

}  // namespace aneroid::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
