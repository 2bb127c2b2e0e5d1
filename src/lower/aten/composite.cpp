// Ops that PyTorch itself spells with a few others.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// A vector lies along the middle of three axes, and a matrix along the first two.
Var with_three_axes(Var x) {
  return x.rank() >= 3 ? x : unsqueeze(with_rank(x, 2), 2);
}

template <Var (*kRaise)(Var)>
AtenOp raising(std::string_view name) {
  return {name, "self | tensors",
          [](Call c) {
            Vars results;
            for (const Arg& item :
                 c.has("self") ? std::vector{c.arg("self")} : c.arg("tensors").items) {
              results.push_back(kRaise(c.stored(item)));
            }
            return results;
          },
          Aliasing::ViewsListed};
}

template <int kRank>
Var with_axes(Var x) {
  return with_rank(x, kRank);
}

Var joined_as(Call c, Var (*raise)(Var), int axis) {
  Vars pieces = c.values("tensors");
  std::ranges::transform(pieces, pieces.begin(), raise);
  return concat(pieces, axis);
}

Var as_column(Var x) {
  return x.rank() >= 2 ? x : unsqueeze(flatten(x), 1);
}

Lowered quarter_turns(Call c) {
  const Ints axes = c.has("dims") ? c.integers("dims") : Ints{0, 1};
  require(axes.size() == 2, "`dims` must have 2 values");
  const int64_t turns = (c.integer("k", 1) % 4 + 4) % 4;
  if (turns % 2 == 0) {
    return reverse(c.x(), turns == 2 ? axes : Ints());
  }
  return swap_axes(reverse(c.x(), {axes[turns == 1 ? 1 : 0]}), axes[0], axes[1]);
}

Lowered kronecker_product(Call c) {
  const int rank = std::max(c.x().rank(), c.value("other").rank());
  const Var a = with_rank(as_numbers(c.x()), rank);
  const Var b = with_rank(as_numbers(c.value("other")), rank);
  Dims first;
  Dims second;
  Dims both;
  for (int axis = 0; axis < rank; ++axis) {
    first = joined(first, {size(a, axis), 1});
    second = joined(second, {1, size(b, axis)});
    both.push_back(size(a, axis) * size(b, axis));
  }
  return reshape(reshape(a, first) * reshape(b, second), both);
}

Lowered block_diagonal(Call c) {
  Vars blocks = c.values("tensors");
  Dim after = 0;
  std::ranges::for_each(blocks, [&](Var block) { after = after + size(block, -1); });
  Dim before = 0;
  for (Var& block : blocks) {
    const Dim width = size(block, -1);
    after = after - width;
    block = padded(with_rank(block, 2), 1, before, after);
    before = before + width;
  }
  return concat(blocks, 0);
}

Lowered cartesian_product(Call c) {
  Vars lines = c.values("tensors");
  Dims grid;
  std::ranges::transform(lines, std::back_inserter(grid), [](Var line) { return size(line, 0); });
  const auto rank = static_cast<int>(lines.size());
  for (int axis = 0; axis < rank; ++axis) {
    lines[axis] = flatten(expand(along(lines[axis], axis, rank), grid));
  }
  return rank == 1 ? lines[0] : stack(lines, 1);
}

Var cross_product(Call c, int64_t axis) {
  const auto turned = [&](Var x, int64_t by) {
    return concat({slice(x, axis, by, 3), slice(x, axis, 0, by)}, axis);
  };
  const Var a = c.x();
  const Var b = c.value("other");
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

/// Without an axis, this form takes the first of size 3.
Lowered old_cross_product(Call c) {
  const Shape shape = c.x().shape();
  return cross_product(c, c.integer("dim", std::ranges::find(shape, 3) - shape.begin()));
}

Lowered inner_product(Call c) {
  const Var a = as_numbers(c.x());
  const Var b = as_numbers(c.value("other"));
  if (a.rank() == 0 || b.rank() == 0) {
    return a * b;
  }
  const Dims others = part(sizes(b), 0, b.rank() - 1);
  return reshape(matmul(a, reshape(b, {product(others), size(b, -1)}), true),
                 joined(part(sizes(a), 0, a.rank() - 1), others));
}

/// The area under each step of a line, along the last axis.
Var trapezoid_areas(Call c) {
  const auto steps_of = [](Var x, std::string_view type) {
    return binary(type, slice(x, -1, 1, INT64_MAX), slice(x, -1, 0, -1));
  };
  const Var heights = steps_of(move_axis(c.x(), c.axis("dim", -1), -1), "add") * 0.5;
  if (!c.has("x")) {
    return heights * c.value("dx", 1);
  }
  const Var x = c.value("x");
  return heights * steps_of(x.rank() == 1
                                ? x
                                : move_axis(with_rank(x, heights.rank()), c.axis("dim", -1), -1),
                            "sub");
}

/// Shrinks each slice along an axis whose norm is too large.
Lowered limit_norms(Call c) {
  Ints axes = iota(0, c.x().rank());
  std::erase(axes, c.axis("dim"));
  const double order = c.real("p");
  const Var norm = std::isinf(order)
                       ? reduce("reduce_max", abs(c.x()), axes)
                       : power(reduce("reduce_sum", power(abs(c.x()), order), axes), 1 / order);
  return c.x() * where(greater(norm, c.real("maxnorm")), c.real("maxnorm") / (norm + 1e-7), 1.0);
}

AtenOp loss(std::string_view names, Var (*of_error)(Call, Var)) {
  return {names, "self target reduction beta delta", [of_error](Call c) {
            const Var each = of_error(c, abs(c.x() - c.value("target")));
            const int64_t reduction = c.integer("reduction", 1);
            return reduce(reduction == 1 ? "reduce_mean" : "reduce_sum", each,
                          iota(0, reduction == 0 ? 0 : each.rank()), false);
          }};
}

/// Squared up to `bend`, and straight from there, with a slope of 1.
Var smoothed(Var error, double bend) {
  return bend == 0 ? error
                   : where(less(error, bend), error * error * (0.5 / bend), error - 0.5 * bend);
}

/// Euclid's algorithm, in as many rounds as two values of int32 can need.
Var greatest_divisor(Var a, Var b) {
  constexpr int kMostRounds = 46;
  a = abs(a);
  b = abs(b);
  for (int round = 0; round < kMostRounds; ++round) {
    const Var rest = binary("mod", a, maximum(b, 1));
    a = where(equal(b, 0), a, b);
    b = rest;
  }
  return a;
}

}  // namespace

Family composite_ops() {
  return {
      raising<with_axes<1>>("atleast_1d"),
      raising<with_axes<2>>("atleast_2d"),
      raising<with_three_axes>("atleast_3d"),
      {"block_diag", "tensors", block_diagonal, Aliasing::Moves},
      {"cartesian_prod", "tensors", cartesian_product, Aliasing::Moves},
      {"column_stack", "tensors", [](Call c) { return joined_as(c, as_column, 1); },
       Aliasing::Moves},
      {"dstack", "tensors", [](Call c) { return joined_as(c, with_three_axes, 2); },
       Aliasing::Moves},
      {"rot90", "self k dims", quarter_turns, Aliasing::Moves},
      {"cross", "self other dim", old_cross_product},
      {"linalg_cross", "self other dim",
       [](Call c) { return cross_product(c, c.integer("dim", -1)); }},
      {"inner", "self other", inner_product},
      {"kron", "self other", kronecker_product},
      {"linalg_vecdot", "x y dim",
       [](Call c) {
         return reduce("reduce_sum", c.x() * c.value("y"), {c.integer("dim", -1)}, false);
       }},
      {"renorm", "self p dim maxnorm", limit_norms},
      {"trapezoid trapz", "y x dx dim",
       [](Call c) { return reduce("reduce_sum", trapezoid_areas(c), {-1}, false); }},
      {"cumulative_trapezoid", "y x dx dim",
       [](Call c) {
         return move_axis(running_sum(trapezoid_areas(c), -1), -1, c.axis("dim", -1));
       }},
      {"angle", "self",
       [](Call c) {
         return where(is_nan(c.x()), c.x(), cast(less(c.x(), 0), c.dtype()) * std::numbers::pi);
       }},
      {"float_power", "self exponent",
       [](Call c) { return binary("pow", c.x(), c.value("exponent")); }},
      {"gcd", "self other", [](Call c) { return greatest_divisor(c.x(), c.value("other")); }},
      {"lcm", "self other",
       [](Call c) {
         return abs(floor_div(c.x(), maximum(greatest_divisor(c.x(), c.value("other")), 1)) *
                    c.value("other"));
       }},
      {"ldexp", "self other", [](Call c) { return c.x() * unary("exp2", c.value("other")); }},
      {"signbit", "self", [](Call c) { return is_negative(c.operand("self", DType::F32)); }},
      loss("huber_loss",
           [](Call c, Var error) {
             return smoothed(error, c.real("delta", 1)) * c.real("delta", 1);
           }),
      loss("l1_loss", [](Call, Var error) { return error; }),
      loss("mse_loss", [](Call, Var error) { return error * error; }),
      loss("smooth_l1_loss", [](Call c, Var error) { return smoothed(error, c.real("beta", 1)); }),
  };
}

}  // namespace aneroid::lower
