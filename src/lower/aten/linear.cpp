#include <algorithm>
#include <cmath>
#include <set>

#include "lower/aten/einsum.h"
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// The matrix whose transpose `x` is, if it was made that way.
std::optional<Var> before_transposing(Var x) {
  const Op* op = x.builder().producer(x, "transpose");
  if (op == nullptr) {
    return std::nullopt;
  }
  const Ints order = x.builder().function().constant(*op, "perm")->to_ints();
  const bool swaps_last_two =
      order.back() == x.rank() - 2 && std::is_sorted(order.begin(), order.end() - 1);
  return swaps_last_two ? std::optional(x.builder()[*op->input("x")]) : std::nullopt;
}

Var linear_op(Var x, Var weight, std::optional<Var> bias) {
  // MIL's linear takes ranks 1 to 3, and the Neural Engine a matrix.
  if (x.rank() > 3 || x.rank() == 1) {
    const Dims batch = part(sizes(x), 0, x.rank() - 1);
    return reshape(linear_op(reshape(x, {product(batch), size(x, -1)}), weight, bias),
                   joined(batch, {size(weight, 0)}));
  }
  const Var offsets = bias ? *bias : full(x.builder(), {size(weight, 0)}, x.dtype(), 0);
  return x.builder().op("linear", {{"x", x}, {"weight", weight}, {"bias", offsets}});
}

/// Whether an `einsum` only reorders one tensor or takes its diagonals, which PyTorch does by a
/// view.
bool sums_nothing(Call c) {
  const std::vector<Arg>& operands = c.arg("tensors").items;
  if (operands.size() != 1) {
    return false;
  }
  const std::string equation = c.text("equation");
  std::string letters = equation.substr(0, equation.find("->"));
  std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '.'; });
  const auto repeats = std::ssize(letters) - std::ssize(std::set(letters.begin(), letters.end()));
  return c.stored(operands[0]).rank() - repeats == c.results.at(0).rank();
}

Lowered summed_products(Call c) {
  if (sums_nothing(c)) {
    return einsum(c.text("equation"), {c.stored(c.arg("tensors").items[0])});
  }
  // It is listed as a view, so nothing else would wrap a narrow integer.
  return wrapped(einsum(c.text("equation"), c.values("tensors")), c.results.at(0).dtype);
}

/// `self` times beta plus `product` times alpha. A beta of 0 leaves out even a NaN.
Var blended(Call c, Var product) {
  const Var scaled = product * c.value("alpha", 1);
  return c.real("beta", 1) == 0 ? scaled : scaled + c.x() * c.value("beta", 1);
}

Lowered addmm(Call c) {
  const Var a = c.value("mat1");
  const Var b = c.value("mat2");
  if (c.real("alpha", 1) == 1 && c.real("beta", 1) == 1) {
    return linear(a, swap_axes(b, 0, 1), c.x());
  }
  return blended(c, matmul(a, b));
}

Lowered tensordot(Call c) {
  Labels first = iota(0, c.x().rank());
  Labels second = iota(c.x().rank(), c.x().rank() + c.value("other").rank());
  const Ints first_axes = c.integers("dims_self");
  const Ints second_axes = c.integers("dims_other");
  require(first_axes.size() == second_axes.size() &&
              first_axes.size() <= std::min(first.size(), second.size()),
          "the lists of axes do not match");
  Labels kept = iota(0, std::ssize(first) + std::ssize(second));
  for (size_t i = 0; i < first_axes.size(); ++i) {
    int64_t& label = second[axis_in(second_axes[i], static_cast<int>(second.size()))];
    std::erase(kept, label);
    label = axis_in(first_axes[i], static_cast<int>(first.size()));
    std::erase(kept, label);
  }
  return contract({{c.x(), first}, {c.value("other"), second}}, kept);
}

Lowered bilinear(Call c) {
  return einsum("...i,oij,...j->...o", {c.x(), c.value("weight"), c.value("input2")}) +
         c.value("bias", 0);
}

Var distance(Var difference, double order) {
  if (std::isinf(order)) {
    return reduce(order > 0 ? "reduce_max" : "reduce_min", abs(difference), {-1}, false);
  }
  if (order == 0) {
    return reduce("reduce_sum", cast(unequal(difference, 0), difference.dtype()), {-1}, false);
  }
  return power(reduce("reduce_sum", power(abs(difference), order), {-1}, false), 1 / order);
}

Lowered pair_distances(Call c) {
  Ints first;
  Ints second;
  const int64_t count = size(c.x(), 0).known();
  require(count < 1 << 13, "{} rows are too many", count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = i + 1; j < count; ++j) {
      first.push_back(i);
      second.push_back(j);
    }
  }
  return distance(gather(c.x(), 0, first) - gather(c.x(), 0, second), c.real("p", 2));
}

Lowered cosine_similarity(Call c) {
  const Dims common = broadcast(sizes(c.x()), sizes(c.value("x2")));
  const Ints axes = common.empty() ? Ints() : Ints{c.integer("dim", 1)};
  const auto unit = [&](Var x) {
    return x / maximum(reduce("reduce_l2_norm", abs(expand(x, common)), axes), c.real("eps", 1e-8));
  };
  return reduce("reduce_sum", unit(c.x()) * unit(c.value("x2")), axes, false);
}

AtenOp product_with(std::string_view names, std::string_view parameters) {
  return {names, parameters, [parameters](Call c) {
            return matmul(c.x(), c.value(parameters.substr(parameters.find(' ') + 1)));
          }};
}

}  // namespace

bool is_weight(Var x) {
  return x.constant() || x.builder().producer(x, kQuantized) != nullptr;
}

Var matmul(Var a, Var b, bool transposes_b) {
  require(a.rank() > 0 && b.rank() > 0, "a matrix product needs a rank of 1 or more");
  if (a.rank() == 1 || b.rank() == 1) {
    return a.rank() == 1
               ? squeeze(matmul(unsqueeze(a, 0), b, transposes_b), b.rank() == 1 ? -1 : -2)
               : squeeze(matmul(a, unsqueeze(b, 0), true), -1);
  }
  if (size(a, -1).is(0)) {
    const Dims batch = broadcast(part(sizes(a), 0, a.rank() - 2), part(sizes(b), 0, b.rank() - 2));
    return full(a.builder(), joined(batch, {size(a, -2), size(b, transposes_b ? -2 : -1)}),
                a.dtype(), 0);
  }
  if (const std::optional<Var> untransposed = before_transposing(b)) {
    return matmul(a, *untransposed, !transposes_b);
  }
  if (is_float(a.dtype()) && b.rank() == 2 &&
      (transposes_b ? is_weight(b) : b.constant().has_value())) {
    return linear_op(a, transposes_b ? b : swap_axes(b, 0, 1), std::nullopt);
  }
  const int rank = std::max(a.rank(), b.rank());
  return a.builder().op("matmul", {{"x", with_rank(a, rank)},
                                   {"y", with_rank(b, rank)},
                                   {"transpose_x", false},
                                   {"transpose_y", transposes_b}});
}

Var linear(Var x, Var weight, std::optional<Var> bias) {
  const bool is_plain =
      is_float(x.dtype()) && weight.rank() == 2 && is_weight(weight) && !size(x, -1).is(0);
  if (is_plain && (!bias || (bias->constant() && bias->shape() == Shape{weight.shape()[0]}))) {
    return linear_op(x, weight, bias);
  }
  return bias ? matmul(x, weight, true) + *bias : matmul(x, weight, true);
}

Var mixed_along(Var x, int64_t axis, Var matrix) {
  return swap_axes(linear(swap_axes(x, axis, -1), matrix, std::nullopt), axis, -1);
}

Family linear_ops() {
  return {
      {"addbmm", "self batch1 batch2 beta alpha",
       [](Call c) {
         return blended(
             c, reduce("reduce_sum", matmul(c.value("batch1"), c.value("batch2")), {0}, false));
       }},
      {"addmm", "self mat1 mat2 beta alpha", addmm},
      {"addmv", "self mat vec beta alpha",
       [](Call c) { return blended(c, matmul(c.value("mat"), c.value("vec"))); }},
      {"baddbmm", "self batch1 batch2 beta alpha",
       [](Call c) { return blended(c, matmul(c.value("batch1"), c.value("batch2"))); }},
      {"bilinear", "input1 input2 weight bias", bilinear},
      {"cdist _cdist_forward", "x1 x2 p compute_mode",
       [](Call c) {
         return distance(unsqueeze(c.x(), -2) - unsqueeze(c.value("x2"), -3), c.real("p", 2));
       }},
      {"cosine_similarity", "x1 x2 dim eps", cosine_similarity},
      {"einsum", "equation tensors path", summed_products, Aliasing::ViewsListed, nullptr,
       sums_nothing},
      {"linear", "input weight bias",
       [](Call c) { return linear(c.x(), c.value("weight"), c.optional_value("bias")); }},
      {"outer ger", "self vec2", [](Call c) { return unsqueeze(c.x(), 1) * c.value("vec2"); }},
      {"dist", "self other p",
       [](Call c) { return distance(flatten(c.x() - c.value("other")), c.real("p", 2)); }},
      {"pairwise_distance", "x1 x2 p eps keepdim",
       [](Call c) {
         const Var found =
             distance(with_rank(c.x() - c.value("x2"), 1) + c.real("eps", 1e-6), c.real("p", 2));
         return c.flag("keepdim") && c.results.at(0).rank() > 0 ? unsqueeze(found, -1) : found;
       }},
      {"pdist _pdist_forward", "self p", pair_distances},
      {"tensordot", "self other dims_self dims_other", tensordot},
      product_with("dot", "self tensor"),
      product_with("matmul linalg_matmul vdot", "self other"),
      product_with("mm bmm", "self mat2"),
      product_with("mv", "self vec"),
  };
}

}  // namespace aneroid::lower
