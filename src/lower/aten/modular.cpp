#include "lower/aten/modular.h"

#include <cmath>

#include "rewrite/arithmetic.h"

namespace aneroid::lower {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

/// Bounds the work, since a value that is used twice is followed twice.
constexpr int kDeepestTerm = 8;

/// Arithmetic on remainders, none of whose steps leaves int32.
class Residues {
 public:
  explicit Residues(int64_t modulus) : modulus_(modulus) {}

  /// The remainder of `x`, if a product went into it; else nothing.
  std::optional<Var> through_products(Var x, int depth = kDeepestTerm) const {
    for (const std::string_view type : {"add", "sub", "mul"}) {
      const Op* op = depth > 0 ? x.builder().producer(x, type) : nullptr;
      if (op != nullptr) {
        return combined(type, x.builder()[*op->input("x")], x.builder()[*op->input("y")], depth);
      }
    }
    return std::nullopt;
  }

 private:
  Var reduced(Var x) const { return mod(x, static_cast<double>(modulus_)); }
  /// For what cannot be negative.
  Var wrapped(Var x) const { return binary("mod", x, static_cast<double>(modulus_)); }

  std::optional<Var> combined(std::string_view type, Var a, Var b, int depth) const {
    const std::optional<Var> left = through_products(a, depth - 1);
    const std::optional<Var> right = through_products(b, depth - 1);
    if (type != "mul" && !left && !right) {
      return std::nullopt;
    }
    a = left ? *left : reduced(a);
    b = right ? *right : reduced(b);
    if (type != "mul") {
      return reduced(binary(type, a, b));
    }
    return a.constant() ? product(b, a) : product(a, b);
  }

  /// Takes `b` a digit at a time, in the largest base whose products fit.
  Var product(Var a, Var b) const {
    const int64_t base = INT32_MAX / modulus_;
    const auto digit_base = static_cast<double>(base);
    if (modulus_ <= base || known_number(b).value_or(INFINITY) <= digit_base) {
      return wrapped(a * b);
    }
    Vars digits;
    for (int64_t rest = modulus_ - 1; rest > 0; rest /= base) {
      digits.push_back(binary("mod", b, digit_base));
      b = floor_div(b, digit_base);
    }
    Var result = wrapped(a * digits.back());
    for (auto digit = digits.rbegin() + 1; digit != digits.rend(); ++digit) {
      result = wrapped(wrapped(result * digit_base) + wrapped(a * *digit));
    }
    return result;
  }

  int64_t modulus_;
};

}  // namespace

Var remainder_of(Var x, Var modulus, bool is_int64) {
  const double known = known_number(modulus).value_or(0);
  if (is_int64 && known >= 2 && known <= INT32_MAX / 2 && modulus.rank() <= x.rank()) {
    if (const std::optional<Var> rest = Residues(static_cast<int64_t>(known)).through_products(x)) {
      return *rest;
    }
  }
  return mod(x, modulus);
}

}  // namespace aneroid::lower
