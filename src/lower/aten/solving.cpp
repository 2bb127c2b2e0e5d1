// Linear algebra on small matrices, unrolled a column at a time.
#include <cmath>

#include <algorithm>
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

constexpr int64_t kLargestSystem = 64;

int64_t order_of(Var matrix) {
  require(matrix.rank() >= 2 && size(matrix, -1).is_known() &&
              size(matrix, -1) == size(matrix, -2) && size(matrix, -1).known() <= kLargestSystem,
          "it takes square matrices of a fixed size, up to {}", kLargestSystem);
  return size(matrix, -1).known();
}

Dims batch_of(Var matrix) {
  return part(sizes(matrix), 0, matrix.rank() - 2);
}

Var identity_like(Var matrix) {
  return cast(equal(offsets(matrix.builder(), size(matrix, -1), size(matrix, -1)), 0), DType::F32);
}

Var triangle_of(Var matrix, bool is_upper) {
  const Var offset = offsets(matrix.builder(), size(matrix, -2), size(matrix, -1));
  return where(is_upper ? at_least(offset, 0) : at_most(offset, 0), matrix, 0.0);
}

struct Elimination {
  Var solution;
  /// Their product is the determinant. Each is [..., 1, 1].
  Vars pivots;
};

/// Solves `matrix` times x = `right` as Gauss and Jordan do, with the largest pivot of each column.
Elimination eliminated(Var matrix, Var right) {
  const int64_t order = order_of(matrix);
  const Dims batch = broadcast(batch_of(matrix), batch_of(right));
  const Var rows = unsqueeze(arange(matrix.builder(), order), 1);
  Var both = concat({expand(matrix, joined(batch, {order, order})),
                     expand(right, joined(batch, {order, size(right, -1)}))},
                    -1);
  Vars pivots;
  for (int64_t k = 0; k < order; ++k) {
    const auto place = static_cast<double>(k);
    const Var best = argmax(where(at_least(rows, place), abs(narrow(both, -1, k, 1)), -1.0), -2);
    const Var chosen = reduce("reduce_sum", where(equal(rows, best), both, 0.0), {-2});
    const Var pivot = narrow(chosen, -1, k, 1);
    pivots.push_back(where(equal(best, place), pivot, -pivot));
    // Past a pivot of 0 the determinant is 0, and must not become NaN.
    const Var unit = chosen / where(equal(pivot, 0), 1.0, pivot);
    both = where(equal(rows, best), narrow(both, -2, k, 1), both);
    both = where(equal(rows, place), unit, both - narrow(both, -1, k, 1) * unit);
  }
  Var solution = slice(both, -1, order, INT64_MAX);
  if (order > 0) {
    solution = where(equal(reduce("reduce_min", abs(concat(pivots, -1)), {-1}), 0), NAN, solution);
  }
  return {solution, pivots};
}

Var solved(Var matrix, Var right) {
  return eliminated(matrix, right).solution;
}

Var inverted(Var matrix) {
  return solved(matrix, identity_like(matrix));
}

/// With one more that is 1, so that there is always some.
Var pivots_of(Var matrix) {
  Vars pivots =
      eliminated(matrix, narrow(matrix, -1, 0, std::min<int64_t>(order_of(matrix), 1))).pivots;
  pivots.push_back(full(matrix.builder(), joined(batch_of(matrix), {1, 1}), DType::F32, 1));
  return squeeze(concat(pivots, -1), -2);
}

Vars sign_and_log_determinant(Call c) {
  const Var pivots = pivots_of(c.x());
  return {reduce("reduce_prod", unary("sign", pivots), {-1}, false),
          reduce("reduce_sum", log(abs(pivots)), {-1}, false)};
}

/// `result`, and the codes of success that PyTorch's `_ex` forms also give.
Vars with_success(Var result, Var matrix) {
  return {result, full(matrix.builder(), batch_of(matrix), DType::I64, 0)};
}

Var solved_on_side(Call c, Var matrix, Var right) {
  return c.flag("left", true)
             ? solved(matrix, right)
             : swap_axes(solved(swap_axes(matrix, -2, -1), swap_axes(right, -2, -1)), -2, -1);
}

Lowered solve(Call c) {
  const Var matrix = c.value("A");
  const Var right = c.value("B");
  const Shape shape = matrix.shape();
  const bool has_vectors =
      right.rank() == 1 || right.shape() == Shape(shape.begin(), shape.end() - 1);
  return with_success(has_vectors ? squeeze(solved(matrix, unsqueeze(right, -1)), -1)
                                  : solved_on_side(c, matrix, right),
                      matrix);
}

Var triangular_system(Call c, Var matrix) {
  const Var triangle = triangle_of(matrix, c.flag("upper", true));
  return c.flag("unitriangular") ? where(equal(identity_like(matrix), 1), 1.0, triangle) : triangle;
}

Lowered old_triangular_solve(Call c) {
  const Var matrix = triangular_system(c, c.value("A"));
  const Var solution = solved(c.flag("transpose") ? swap_axes(matrix, -2, -1) : matrix, c.x());
  return Vars{solution, expand(c.value("A"),
                               joined(batch_of(solution), {size(matrix, -1), size(matrix, -1)}))};
}

Lowered cholesky(Call c) {
  Var rest = c.flag("upper") ? swap_axes(c.x(), -2, -1) : c.x();
  const Var rows = unsqueeze(arange(c.builder(), order_of(rest)), 1);
  Vars columns = {narrow(rest, -1, 0, 0)};
  for (int64_t k = 0; k < order_of(rest); ++k) {
    const Var column = narrow(rest, -1, k, 1);
    columns.push_back(where(at_least(rows, static_cast<double>(k)),
                            column / sqrt(narrow(column, -2, k, 1)), 0.0));
    rest = rest - columns.back() * swap_axes(columns.back(), -2, -1);
  }
  const Var factor = concat(columns, -1);
  return with_success(c.flag("upper") ? swap_axes(factor, -2, -1) : factor, factor);
}

/// Solves the system of which `factor` is Cholesky's.
Var solved_by_factor(Call c, Var factor, Var right) {
  const Var triangle = triangle_of(factor, c.flag("upper"));
  const Var lower = c.flag("upper") ? swap_axes(triangle, -2, -1) : triangle;
  return solved(swap_axes(lower, -2, -1), solved(lower, right));
}

Lowered matrix_power(Call c) {
  const int64_t exponent = c.integer("n");
  require(exponent > INT64_MIN, "`n` is too low");
  Var square = exponent < 0 ? inverted(c.x()) : c.x();
  std::optional<Var> result;
  for (int64_t rest = std::abs(exponent); rest > 0; rest /= 2, square = matmul(square, square)) {
    if (rest % 2 == 1) {
      result = result ? matmul(*result, square) : square;
    }
  }
  return result ? *result : expand(identity_like(square), sizes(square));
}

}  // namespace

Family solving_ops() {
  Family family = {
      {"cholesky linalg_cholesky linalg_cholesky_ex", "self upper check_errors", cholesky},
      {"cholesky_inverse", "self upper",
       [](Call c) { return solved_by_factor(c, c.x(), identity_like(c.x())); }},
      {"cholesky_solve", "self input2 upper",
       [](Call c) { return solved_by_factor(c, c.value("input2"), c.x()); }},
      {"det linalg_det _linalg_det", "self | A",
       [](Call c) { return reduce("reduce_prod", pivots_of(c.x()), {-1}, false); }},
      {"inverse linalg_inv linalg_inv_ex", "self | A check_errors",
       [](Call c) { return with_success(inverted(c.x()), c.x()); }},
      {"linalg_solve linalg_solve_ex", "A B left check_errors", solve},
      {"_linalg_solve_ex", "A B left check_errors", [](Call c) { return solve(c).values[0]; }},
      {"linalg_solve_triangular", "self B upper left unitriangular",
       [](Call c) { return solved_on_side(c, triangular_system(c, c.x()), c.value("B")); }},
      {"logdet", "self",
       [](Call c) {
         const Vars found = sign_and_log_determinant(c);
         return where(less(found[0], 0), NAN, found[1]);
       }},
      {"matrix_power linalg_matrix_power", "self n", matrix_power},
      {"slogdet linalg_slogdet _linalg_slogdet", "self | A", sign_and_log_determinant},
      {"triangular_solve", "self A upper transpose unitriangular", old_triangular_solve},
  };
  std::ranges::transform(family, family.begin(), in_fp32);
  return family;
}

}  // namespace aneroid::lower
