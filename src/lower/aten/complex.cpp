#include <cmath>

#include "lower/aten/complex.h"
#include "lower/aten/einsum.h"

namespace aneroid::lower {
namespace {

Complex self_of(Call c) {
  return complex_argument(c, c.first());
}

Complex conjugate(const Complex& z) {
  return {z.re, z.im ? std::optional(-*z.im) : std::nullopt};
}

/// Scaled first, so that the squares cannot overflow fp16.
Var magnitude_of(const Complex& z) {
  const Var scale = maximum(maximum(abs(z.re), abs(z.imaginary())), 0x1p-14);
  const Complex unit = z.each([&](Var x) { return x / scale; });
  return sqrt(unit.re * unit.re + unit.imaginary() * unit.imaginary()) * scale;
}

Var angle_of(const Complex& z) {
  return atan2(z.imaginary(), z.re);
}

Complex polar(Var magnitude, Var angle) {
  return {magnitude * unary("cos", angle), magnitude * unary("sin", angle)};
}

Complex quotient(const Complex& a, const Complex& b) {
  if (!b.im) {
    return a.each([&](Var x) { return x / b.re; });
  }
  const auto shrunk = [length = magnitude_of(b)](Var x) { return x / length; };
  return complex_product(a, conjugate(b).each(shrunk)).each(shrunk);
}

Complex raised(Call c) {
  const Complex z = self_of(c);
  require(!c.has("exponent_imag"), "the exponent must be real");
  const Var exponent = c.operand("exponent", DType::F32);
  return known_number(exponent) == 2 && exponent.rank() == 0
             ? complex_product(z, z)
             : polar(binary("pow", magnitude_of(z), exponent), angle_of(z) * exponent);
}

Complex summed_complex_products(Call c) {
  const std::vector<Arg>& imaginary = c.arg("tensors_imag").items;
  const Vars reals = c.values("tensors");
  require(reals.size() == 2, "it takes two complex operands; split it");
  const auto operand = [&](size_t i) -> Complex {
    const bool is_real = imaginary.at(i).kind == Arg::Kind::None;
    return {reals[i], is_real ? std::nullopt : std::optional(c.tensor(imaginary[i]))};
  };
  return complex_product(operand(0), operand(1),
                         [&](Var a, Var b) { return einsum(c.text("equation"), {a, b}); });
}

AtenOp giving_complex(std::string_view names, std::string_view parameters,
                      Complex (*compute)(Call)) {
  return {names, parameters, [compute](Call c) { return compute(c).parts(); }};
}

AtenOp of_complex(std::string_view names, Complex (*compute)(const Complex&)) {
  return {names, "self self_imag", [compute](Call c) { return compute(self_of(c)).parts(); }};
}

Var are_equal(Call c) {
  const Complex a = self_of(c);
  const Complex b = complex_argument(c, "other");
  return equal(a.re, b.re) & equal(a.imaginary(), b.imaginary());
}

}  // namespace

Vars Complex::parts() const {
  const Dims common = broadcast(sizes(re), sizes(imaginary()));
  return {expand(re, common), expand(imaginary(), common)};
}

Complex complex_argument(Call c, const std::string& name) {
  const std::string other = name + "_imag";
  return {c.operand(name, DType::F32),
          c.has(other) ? std::optional(c.operand(other, DType::F32)) : std::nullopt};
}

Complex complex_product(const Complex& a, const Complex& b,
                        const std::function<Var(Var, Var)>& times) {
  if (!a.im || !b.im) {
    return a.im ? a.each([&](Var x) { return times(x, b.re); })
                : b.each([&](Var x) { return times(a.re, x); });
  }
  return {times(a.re, b.re) - times(*a.im, *b.im), times(a.re, *b.im) + times(*a.im, b.re)};
}

Complex complex_product(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](Var x, Var y) { return x * y; });
}

Family complex_ops() {
  constexpr std::string_view kOne = "self self_imag";
  constexpr std::string_view kTwo = "self self_imag other other_imag";
  return {
      {"complex::abs complex::absolute", kOne, [](Call c) { return magnitude_of(self_of(c)); }},
      {"complex::angle", kOne, [](Call c) { return angle_of(self_of(c)); }},
      {"complex::eq", kTwo, are_equal},
      {"complex::ne", kTwo, [](Call c) { return !are_equal(c); }},
      of_complex("complex::conj complex::_conj complex::conj_physical complex::_conj_physical",
                 conjugate),
      of_complex("complex::exp", [](const Complex& z) { return polar(exp(z.re), z.imaginary()); }),
      of_complex("complex::log",
                 [](const Complex& z) { return Complex{log(magnitude_of(z)), angle_of(z)}; }),
      of_complex("complex::reciprocal",
                 [](const Complex& z) { return quotient({like(z.re, 1)}, z); }),
      of_complex("complex::sgn",
                 [](const Complex& z) {
                   const Var length = magnitude_of(z);
                   return quotient(z, {where(equal(length, 0), 1.0, length)});
                 }),
      of_complex("complex::sqrt",
                 [](const Complex& z) { return polar(sqrt(magnitude_of(z)), angle_of(z) * 0.5); }),
      of_complex("complex::square", [](const Complex& z) { return complex_product(z, z); }),
      giving_complex("complex::complex", "real imag",
                     [](Call c) { return Complex{c.value("real"), c.value("imag")}; }),
      giving_complex("complex::polar", "abs angle",
                     [](Call c) { return polar(c.value("abs"), c.value("angle")); }),
      giving_complex(
          "complex::mul complex::multiply", kTwo,
          [](Call c) { return complex_product(self_of(c), complex_argument(c, "other")); }),
      giving_complex("complex::div complex::divide complex::true_divide", kTwo,
                     [](Call c) { return quotient(self_of(c), complex_argument(c, "other")); }),
      giving_complex("complex::pow", "self self_imag exponent exponent_imag", raised),
      giving_complex("complex::matmul complex::mm complex::bmm",
                     "self self_imag other other_imag mat2 mat2_imag",
                     [](Call c) {
                       return complex_product(
                           self_of(c), complex_argument(c, c.has("other") ? "other" : "mat2"),
                           [](Var a, Var b) { return matmul(a, b); });
                     }),
      giving_complex("complex::einsum", "equation tensors tensors_imag path",
                     summed_complex_products),
  };
}

}  // namespace aneroid::lower
