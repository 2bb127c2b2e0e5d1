#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/patterns.h"
#include "passes/building.h"
#include "passes/passes.h"
#include "support/small_floats.h"

namespace aneroid::passes {
namespace {

/// A sum or mean of squares, plus a constant.
struct Squares {
  const Op* sum;
  ValueId x;
  double epsilon = 0;
};

class Rescaling {
 public:
  Rescaling(const Function& function, const std::function<bool(const Op&, const Op&)>& is_wanted)
      : graph_(function), is_wanted_(is_wanted) {}

  int count() const { return count_; }

  /// Each step of the pattern is replaced on its own terms. The later it is, the less can overflow,
  /// and the earlier replacements then go unused.
  Replacement replace(Builder& builder, const Op& op) {
    if (const std::optional<Squares> squares = op.outputs.size() == 1 ? as_sum(op) : std::nullopt) {
      ++count_;
      const Scaled scaled = rescaled(builder, *squares);
      return Vars{scaled.sum * scaled.reduced_scale * scaled.reduced_scale};
    }
    if (const std::optional<Squares> squares = under_root(op)) {
      const Scaled scaled = rescaled(builder, *squares);
      return Vars{is_inverse(op) ? rsqrt(scaled.sum) / scaled.reduced_scale
                                 : sqrt(scaled.sum) * scaled.reduced_scale};
    }
    return is_one_of(op, {"mul", "real_div"}) ? normalized(builder, op) : std::nullopt;
  }

 private:
  struct Scaled {
    Var x;
    Var sum;
    /// In the shape of the sum.
    Var reduced_scale;
  };

  std::optional<Squares> as_sum(const Op& op) const {
    const Op* square = summed_square(graph_, op);
    return square != nullptr && producer_of(graph_, *square, "x", "real_div") == nullptr &&
                   (!is_wanted_ || is_wanted_(*square, op))
               ? std::optional(Squares{&op, *square->input("x")})
               : std::nullopt;
  }

  bool is_inverse(const Op& root) const {
    return root.type == "rsqrt" || scalar_of(graph_, root, "y") == -0.5;
  }

  std::optional<Squares> under_root(const Op& op) const {
    const bool is_root =
        is_one_of(op, {"rsqrt", "sqrt"}) ||
        (op.type == "pow" && std::abs(scalar_of(graph_, op, "y").value_or(0)) == 0.5);
    const Op* inner = is_root && op.input("x") ? graph_.uses.producer(*op.input("x")) : nullptr;
    double epsilon = scalar_of(graph_, op, "epsilon").value_or(0);
    if (inner != nullptr && inner->type == "add" && scalar_of(graph_, *inner, "y") >= 0.0 &&
        graph_.shape(*inner, "x") == graph_.result_shape(*inner)) {
      epsilon += *scalar_of(graph_, *inner, "y");
      inner = graph_.uses.producer(*inner->input("x"));
    }
    const std::optional<Squares> squares = inner != nullptr ? as_sum(*inner) : std::nullopt;
    return squares ? std::optional(Squares{squares->sum, squares->x, epsilon}) : std::nullopt;
  }

  /// x times the inverse root, or over the root, needs the scale no more.
  Replacement normalized(Builder& builder, const Op& op) const {
    for (const auto& [value, factor] : {std::pair{"x", "y"}, {"y", "x"}}) {
      const Op* root = op.input(factor) ? graph_.uses.producer(*op.input(factor)) : nullptr;
      const std::optional<Squares> squares = root != nullptr ? under_root(*root) : std::nullopt;
      if (squares && op.input(value) == squares->x &&
          graph_.integer(*squares->sum, "keep_dims", 0) != 0 &&
          (op.type == "mul" ? is_inverse(*root)
                            : !is_inverse(*root) && std::string_view(value) == "x")) {
        const Scaled scaled = rescaled(builder, *squares);
        return Vars{scaled.x * rsqrt(scaled.sum)};
      }
    }
    return std::nullopt;
  }

  Scaled rescaled(Builder& builder, const Squares& squares) const {
    const Var x = builder[squares.x];
    Ints axes = graph_.integers(*squares.sum, "axes");
    axes = axes.empty() ? iota(0, x.rank()) : axes;
    const bool keeps_axes = graph_.integer(*squares.sum, "keep_dims", 0) != 0;
    const Var scale = overflow_scale(x, axes, squares.epsilon);
    const Var reduced_scale = keeps_axes ? scale : reduce("reduce_max", scale, axes, false);
    const Var scaled = x / scale;
    const Var sum = reduce(squares.sum->type, scaled * scaled, axes, keeps_axes);
    const Var share = std::sqrt(squares.epsilon) / reduced_scale;
    return {scaled, squares.epsilon == 0 ? sum : sum + share * share, reduced_scale};
  }

  Graph graph_;
  const std::function<bool(const Op&, const Op&)>& is_wanted_;
  int count_ = 0;
};

}  // namespace

int rescale_squares(Function& function,
                    const std::function<bool(const Op&, const Op&)>& is_wanted) {
  Rescaling rescaling(function, is_wanted);
  rewrite(function, [&](Builder& builder, const Op& op) { return rescaling.replace(builder, op); });
  return rescaling.count();
}

}  // namespace aneroid::passes
