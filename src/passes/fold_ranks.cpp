// Each op is done between reshapes. Reshapes in a row merge, so no tensor of a high rank is left.
#include <algorithm>

#include "analysis/graph.h"
#include "ir/core_ml_facts.h"
#include "passes/passes.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"
#include "support/error.h"

namespace aneroid::passes {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

Dims leading_merged(const Dims& sizes, size_t rank) {
  const size_t merged = sizes.size() - std::min(rank, sizes.size()) + 1;
  return sizes.size() <= rank ? sizes : joined({product(sizes, 0, merged)}, part(sizes, merged));
}

/// Applies `work` to `x` as [before, axis, after], and gives the axis whatever size it then has.
template <typename Work>
Var on_axis(Var x, int axis, Work work) {
  Dims all = dims(x.shape());
  const Var result = work(reshape(x, {product(all, 0, axis), all[axis], product(all, axis + 1)}));
  all[axis] = size(result, 1);
  return reshape(result, all);
}

Var as_three_axes(Var x, int axis) {
  const Dims all = dims(x.shape());
  return reshape(x, {product(all, 0, axis), all.at(axis), product(all, axis + 1)});
}

Var tiled(Var x, const Ints& repeats) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = on_axis(x, axis, [&](Var rows) { return tile(rows, {1, repeats[axis], 1}); });
  }
  return x;
}

Var expanded(Var x, const Shape& shape) {
  x = with_rank(x, static_cast<int>(shape.size()));
  Ints repeats;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    repeats.push_back(shape[axis] / x.shape()[axis]);
  }
  return tiled(x, repeats);
}

Var transposed(Var x, const Ints& order) {
  // Axes of size 1 do not count, and those that stay neighbours move as one.
  const Shape shape = x.shape();
  Ints moving = order;
  std::erase_if(moving, [&](int64_t axis) { return shape[axis] == 1; });
  std::vector<Ints> runs;
  for (const int64_t axis : moving) {
    const bool continues = !runs.empty() && runs.back().back() < axis &&
                           product(dims(shape), runs.back().back() + 1, axis).is(1);
    (continues ? runs.back() : runs.emplace_back()).push_back(axis);
  }
  std::vector<Ints> current = runs;
  std::ranges::sort(current);
  const auto merged_sizes = [&] {
    Dims merged;
    std::ranges::transform(current, std::back_inserter(merged), [&](const Ints& run) {
      return product(dims(shape), run.front(), run.back() + 1);
    });
    return merged;
  };
  Ints places;
  std::ranges::transform(runs, std::back_inserter(places), [&](const Ints& run) {
    return std::ranges::find(current, run) - current.begin();
  });
  if (runs.size() <= kMaxCoreMlRank) {
    return transpose(reshape(x, merged_sizes()), places);
  }
  for (int64_t done = 0; done < std::ssize(runs); ++done) {
    const int64_t from = std::ranges::find(current, runs[done]) - current.begin();
    const Dims all = merged_sizes();
    x = from == done ? x
                     : swap_axes(reshape(x, {product(all, 0, done), product(all, done, from),
                                             all[from], product(all, from + 1)}),
                                 1, 2);
    std::rotate(current.begin() + done, current.begin() + from, current.begin() + from + 1);
  }
  return x;
}

class Folding {
 public:
  Folding(Builder& builder, const Op& op, std::vector<Given> arguments, Shape result)
      : builder_(builder), op_(op), arguments_(std::move(arguments)), result_(std::move(result)) {}

  /// In any shape with the right elements.
  Vars results() {
    if (has_trait(op_, kReshapes)) {
      return {value("x")};
    }
    if (has_trait(op_, kRearranges)) {
      return {op_.type == "tile" ? tiled(value("x"), integers("reps"))
                                 : transposed(value("x"), integers("perm"))};
    }
    if (op_.type == "layer_norm" || op_.type == "pad") {
      return on_last_axes(op_.type == "pad" ? integers("pad").size() / 2 : integers("axes").size());
    }
    if (op_.type.starts_with("slice_")) {
      return sliced();
    }
    if (op_.type == "matmul") {
      return multiplied();
    }
    if (op_.input("axes")) {
      return {axis_by_axis()};
    }
    return op_.input("axis") ? along_one_axis() : elementwise();
  }

 private:
  Var value(std::string_view name) const {
    return std::ranges::find(arguments_, name, &Given::name)->values.at(0);
  }
  Ints integers(std::string_view name) const { return value(name).constant().value().to_ints(); }
  Vars emit() { return builder_.results(op_.type, arguments_); }

  Vars on_last_axes(size_t count) {
    const Var x = value("x");
    if (count >= kMaxCoreMlRank) {
      require(op_.type == "pad", "it normalises over {} axes", count);
      const Ints amounts = integers("pad");
      return {on_axis(x, x.rank() - static_cast<int>(count), [&](Var rows) {
        return pad(rows, 1, amounts[0], amounts[1], known_number(value("constant_val")).value());
      })};
    }
    set_argument(arguments_, {"x", reshape(x, leading_merged(dims(x.shape()), count + 1))});
    return emit();
  }

  Var axis_by_axis() {
    Var x = value("x");
    const Ints axes = integers("axes");
    set_argument(arguments_, {"axes", Ints{1}});
    if (op_.input("keep_dims")) {
      set_argument(arguments_, {"keep_dims", true});
    }
    for (const int64_t axis : axes) {
      x = on_axis(x, axis_in(axis, x.rank()), [&](Var rows) {
        set_argument(arguments_, {"x", rows});
        return emit()[0];
      });
    }
    return x;
  }

  Vars along_one_axis() {
    const Var source = value(op_.type == "concat" ? "values" : (op_.input("data") ? "data" : "x"));
    const int axis = axis_in(integers("axis")[0], source.rank());
    const bool picks_rows = op_.type == "gather" || op_.type == "scatter";
    for (Given& argument : arguments_) {
      for (Var& operand : argument.values) {
        const bool is_row_list = picks_rows && argument.name == "indices";
        operand = is_row_list
                      ? flatten(operand)
                      : (operand.rank() == source.rank() ? as_three_axes(operand, axis) : operand);
      }
    }
    set_argument(arguments_, {"axis", 1});
    return emit();
  }

  /// Lowerings slice one axis at a time.
  Vars sliced() {
    const Var x = value("x");
    const Shape piece = op_.type == "slice_update" ? value("update").shape() : result_;
    const Shape whole = x.shape();
    const int axis = std::min(
        static_cast<int>(std::ranges::mismatch(piece, whole).in1 - piece.begin()), x.rank() - 1);
    const Dim begin(select(value("begin"), 0, axis));
    const int64_t step = op_.input("stride") ? integers("stride")[axis] : 1;
    const Dim end = begin + ((piece[axis] - 1) * step + 1);
    const Var rows = as_three_axes(x, axis);
    if (op_.type == "slice_update") {
      return {replace_slice(rows, 1, begin, end, step, as_three_axes(value("update"), axis))};
    }
    return {step == 1 ? narrow(rows, 1, begin, piece[axis]) : slice(rows, 1, begin, end, step)};
  }

  Vars multiplied() {
    for (const std::string_view name : {"x", "y"}) {
      Shape full = result_;
      const Shape own = value(name).shape();
      std::copy_n(own.rbegin(), 2, full.rbegin());
      set_argument(arguments_,
                   {name, reshape(expanded(value(name), full), leading_merged(dims(full), 3))});
    }
    return emit();
  }

  Vars elementwise() {
    std::vector<Var*> operands;
    for (Given& argument : arguments_) {
      if (argument.values.at(0).rank() > 0) {
        argument.values[0] = with_rank(argument.values[0], static_cast<int>(result_.size()));
        operands.push_back(argument.values.data());
      }
    }
    // Neighbouring axes merge if each operand is broadcast along both or along neither.
    std::vector<Dims> merged(operands.size());
    std::vector<bool> last;
    for (size_t axis = 0; axis < result_.size(); ++axis) {
      std::vector<bool> pattern;
      std::ranges::transform(operands, std::back_inserter(pattern),
                             [&](const Var* x) { return x->shape()[axis] == 1; });
      for (size_t i = 0; i < operands.size() && result_[axis] != 1; ++i) {
        Dim& length = pattern == last ? merged[i].back() : merged[i].emplace_back(1);
        length = length * operands[i]->shape()[axis];
      }
      last = result_[axis] == 1 ? last : pattern;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      *operands[i] = merged[i].size() <= kMaxCoreMlRank ? reshape(*operands[i], merged[i])
                                                        : flatten(expanded(*operands[i], result_));
    }
    return emit();
  }

  Builder& builder_;
  const Op& op_;
  std::vector<Given> arguments_;
  Shape result_;
};

bool has_high_rank(const Function& function, const Op& op) {
  bool found = false;
  bool is_fixed = true;
  const auto look = [&](ValueId id) {
    found = found || function[id].type.rank() > kMaxCoreMlRank;
    is_fixed = is_fixed && function[id].type.is_static();
  };
  for_each_operand(op, look);
  std::ranges::for_each(op.outputs, look);
  require(!found || is_fixed,
          "`{}` has a rank above 5 and a size that varies, which cannot be folded",
          function.name_of(op));
  return found && !op.is_constant();
}

}  // namespace

void fold_ranks(Function& function) {
  if (std::ranges::none_of(function.values,
                           [](const Value& value) { return value.type.rank() > kMaxCoreMlRank; })) {
    return;
  }
  const auto folded = [](const Shape& shape) {
    return shape.size() <= kMaxCoreMlRank ? shape
                                          : shape_of(leading_merged(dims(shape), kMaxCoreMlRank));
  };
  FunctionCopy copy(function);
  for (const ValueId id : function.inputs) {
    const Type& type = function[id].type;
    require(type.rank() <= kMaxCoreMlRank || type.is_static(),
            "`{}` has a rank above 5 and a size that varies, which cannot be folded",
            function[id].name);
    const Var input = copy.builder().input(function[id].name, {type.dtype, folded(type.shape)});
    copy.set(id, type.rank() > kMaxCoreMlRank ? reshape(input, dims(type.shape)) : input);
  }
  copy.copy_ops([&](const Op& op, std::vector<Given> arguments) {
    if (!has_high_rank(function, op)) {
      return copy.builder().results(op.type, arguments);
    }
    Vars results =
        Folding(copy.builder(), op, std::move(arguments), function[op.outputs[0]].type.shape)
            .results();
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = reshape(results[i], dims(function[op.outputs[i]].type.shape));
    }
    return results;
  });
  Vars outputs = copy.outputs();
  for (Var& output : outputs) {
    output =
        output.rank() > kMaxCoreMlRank ? reshape(output, dims(folded(output.shape()))) : output;
    output = copy.builder().named_copy(output, "result");
  }
  function = copy.finish(outputs);
}

}  // namespace aneroid::passes
