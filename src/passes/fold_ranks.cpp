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

/// Whether Core ML takes a tensor of `shape` once its axes of size 1 are gone, but for `kept`. That
/// is better than merging others, whose length might pass the Neural Engine's limit.
bool fits_without_ones(const Shape& shape, int kept = -1) {
  const auto ones = std::ranges::count(shape, 1) - (kept >= 0 && shape[kept] == 1 ? 1 : 0);
  return is_static(shape) && std::ssize(shape) - ones <= kMaxCoreMlRank;
}

/// Applies `work` to `x` as [before, axis, after], and gives the axis whatever size it then has.
template <typename Work>
Var on_axis(Var x, int axis, Work work) {
  Dims all = sizes(x);
  const Var result = work(reshape(x, {product(all, 0, axis), all[axis], product(all, axis + 1)}));
  all[axis] = size(result, 1);
  return reshape(result, all);
}

/// `x` without its axes of size 1, but for `kept`; and where that one then is.
std::pair<Var, int64_t> without_ones(Var x, int kept) {
  Dims before = part(sizes(x), 0, kept);
  Dims after = part(sizes(x), kept + 1);
  for (Dims* side : {&before, &after}) {
    std::erase_if(*side, [](const Dim& length) { return length.is(1); });
  }
  return {reshape(x, joined(joined(before, {size(x, kept)}), after)), std::ssize(before)};
}

Var as_three_axes(Var x, int axis) {
  const Dims all = sizes(x);
  return reshape(x, {product(all, 0, axis), all.at(axis), product(all, axis + 1)});
}

Var tiled(Var x, const Dims& repeats) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = repeats[axis].is(1)
            ? x
            : on_axis(x, axis, [&](Var rows) { return tile(rows, {1, repeats[axis], 1}); });
  }
  return x;
}

Var expanded(Var x, const Dims& wanted) {
  x = with_rank(x, static_cast<int>(wanted.size()));
  Dims repeats;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    repeats.push_back(x.shape()[axis] == 1 ? wanted[axis] : 1);
  }
  return tiled(x, repeats);
}

Var transposed(Var x, const Ints& order) {
  // Axes of size 1 do not count, and those that stay neighbours move as one.
  const Dims lengths = sizes(x);
  Ints moving = order;
  std::erase_if(moving, [&](int64_t axis) { return lengths[axis].is(1); });
  std::vector<Ints> runs;
  for (const int64_t axis : moving) {
    const bool continues = !runs.empty() && runs.back().back() < axis &&
                           product(lengths, runs.back().back() + 1, axis).is(1);
    (continues ? runs.back() : runs.emplace_back()).push_back(axis);
  }
  std::vector<Ints> current = runs;
  std::ranges::sort(current);
  const auto merged_sizes = [&] {
    Dims merged;
    std::ranges::transform(current, std::back_inserter(merged), [&](const Ints& run) {
      return product(lengths, run.front(), run.back() + 1);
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

  /// In any shape with the right elements, unless more than one size varies.
  Vars results() {
    if (op_.type == "shape") {
      return {vector_of(builder_, sizes(value("x")))};
    }
    if (has_trait(op_, kReshapes)) {
      return {is_static(result_) ? value("x") : reshaped()};
    }
    if (has_trait(op_, kRearranges)) {
      return {op_.type == "tile" ? tiled(value("x"), entries_of(value("reps"))) : permuted()};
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

  Var reshaped() {
    const Var x = value("x");
    if (std::ranges::count(result_, kUnknown) == 1) {
      return x;
    }
    return reshape(
        x, op_.type == "reshape" ? entries_of(value("shape")) : spread_over_result(sizes(x)));
  }

  /// The result's sizes, given that those of `before` that vary are its own, in their order.
  Dims spread_over_result(Dims before) const {
    std::erase_if(before, [](const Dim& length) { return length.is_known(); });
    require(std::ranges::count(result_, kUnknown) == std::ssize(before),
            "its rank is above 5, and its sizes that vary cannot be told apart");
    Dims all = dims(result_);
    auto next = before.begin();
    std::ranges::for_each(all,
                          [&](Dim& length) { length = length.is(kUnknown) ? *next++ : length; });
    return all;
  }

  /// `folded` in the result's shape. `lengths` are its sizes, but for any of 1.
  Var unfolded(Var folded, const Dims& lengths) const {
    return std::ranges::count(result_, kUnknown) > 1 ? reshape(folded, spread_over_result(lengths))
                                                     : folded;
  }

  Var permuted() {
    const Ints order = integers("perm");
    Dims lengths;
    std::ranges::transform(order, std::back_inserter(lengths),
                           [&](int64_t axis) { return size(value("x"), axis); });
    return unfolded(transposed(value("x"), order), lengths);
  }

  Vars on_last_axes(size_t count) {
    const Var x = value("x");
    if (count >= kMaxCoreMlRank) {
      require(op_.type == "pad", "it normalises over {} axes", count);
      const Ints amounts = integers("pad");
      return {on_axis(x, x.rank() - static_cast<int>(count), [&](Var rows) {
        return pad(rows, 1, amounts[0], amounts[1], known_number(value("constant_val")).value());
      })};
    }
    set_argument(arguments_, {"x", reshape(x, leading_merged(sizes(x), count + 1))});
    const Var result = emit()[0];
    return {unfolded(result, joined(part(sizes(x), 0, x.rank() - count), part(sizes(result), 1)))};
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
    return unfolded(x, sizes(x));
  }

  Vars along_one_axis() {
    const Var source = value(op_.type == "concat" ? "values" : (op_.input("data") ? "data" : "x"));
    const int axis = axis_in(integers("axis")[0], source.rank());
    const bool picks_rows = op_.type == "gather" || op_.type == "scatter";
    const Dims picked = op_.type == "gather" ? sizes(value("indices")) : Dims();
    for (Given& argument : arguments_) {
      for (Var& operand : argument.values) {
        const bool is_row_list = picks_rows && argument.name == "indices";
        operand = is_row_list
                      ? flatten(operand)
                      : (operand.rank() == source.rank() ? as_three_axes(operand, axis) : operand);
      }
    }
    set_argument(arguments_, {"axis", 1});
    Vars results = emit();
    for (Var& result : results) {
      const Dims middle =
          op_.type == "gather" || result.rank() < 3 ? picked : Dims{size(result, 1)};
      result = unfolded(result, joined(joined(part(sizes(source), 0, axis), middle),
                                       part(sizes(source), axis + 1)));
    }
    return results;
  }

  /// Lowerings slice one axis at a time.
  Vars sliced() {
    const Var x = value("x");
    const bool is_by_size = op_.type == "slice_by_size";
    const Dims begins = entries_of(value("begin"));
    const Dims limits = entries_of(value(is_by_size ? "size" : "end"));
    const Ints steps = is_by_size ? Ints(x.rank(), 1) : integers("stride");
    const auto runs_to_end = [&](int axis) {
      return is_by_size ? limits[axis].is(x.shape()[axis]) : integers("end_mask")[axis] != 0;
    };
    int axis = 0;
    while (axis + 1 < x.rank() && begins[axis].is(0) && steps[axis] == 1 && runs_to_end(axis)) {
      ++axis;
    }
    const Dim end = runs_to_end(axis) ? INT64_MAX : limits[axis];
    if (op_.type == "slice_by_index" && is_static(result_) && fits_without_ones(x.shape(), axis)) {
      const auto [rows, place] = without_ones(x, axis);
      return {slice(rows, place, begins[axis], end, steps[axis])};
    }
    const Var result = on_axis(x, axis, [&](Var rows) {
      if (op_.type == "slice_update") {
        return replace_slice(rows, 1, begins[axis], end, steps[axis],
                             as_three_axes(value("update"), axis));
      }
      return is_by_size ? narrow(rows, 1, begins[axis], limits[axis])
                        : slice(rows, 1, begins[axis], end, steps[axis]);
    });
    return {result};
  }

  Vars multiplied() {
    const auto batch_of = [](Var x) { return part(sizes(x), 0, x.rank() - 2); };
    const Dims batch = broadcast(batch_of(value("x")), batch_of(value("y")));
    for (const std::string_view name : {"x", "y"}) {
      const Dims full = joined(batch, part(sizes(value(name)), value(name).rank() - 2));
      set_argument(arguments_,
                   {name, reshape(expanded(value(name), full), leading_merged(full, 3))});
    }
    const Var result = emit()[0];
    return {unfolded(result, joined(batch, part(sizes(result), 1)))};
  }

  Vars elementwise() {
    std::vector<Var*> operands;
    Dims whole;
    for (Given& argument : arguments_) {
      if (argument.values.at(0).rank() > 0) {
        argument.values[0] = with_rank(argument.values[0], static_cast<int>(result_.size()));
        whole = broadcast(whole, sizes(argument.values[0]));
        operands.push_back(argument.values.data());
      }
    }
    // Neighbouring axes merge if each operand is broadcast along both or along neither.
    const bool must_merge = !fits_without_ones(result_);
    std::vector<Dims> merged(operands.size());
    std::vector<bool> last;
    for (size_t axis = 0; axis < result_.size(); ++axis) {
      std::vector<bool> pattern;
      std::ranges::transform(operands, std::back_inserter(pattern),
                             [&](const Var* x) { return x->shape()[axis] == 1; });
      for (size_t i = 0; i < operands.size() && result_[axis] != 1; ++i) {
        Dim& length = must_merge && pattern == last ? merged[i].back() : merged[i].emplace_back(1);
        length = length * size(*operands[i], static_cast<int64_t>(axis));
      }
      last = result_[axis] == 1 ? last : pattern;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      *operands[i] = merged[i].size() <= kMaxCoreMlRank ? reshape(*operands[i], merged[i])
                                                        : flatten(expanded(*operands[i], whole));
    }
    return {unfolded(emit()[0], whole)};
  }

  Builder& builder_;
  const Op& op_;
  std::vector<Given> arguments_;
  Shape result_;
};

bool has_high_rank(const Function& function, const Op& op) {
  bool found = false;
  const auto look = [&](ValueId id) { found = found || function[id].type.rank() > kMaxCoreMlRank; };
  for_each_operand(op, look);
  std::ranges::for_each(op.outputs, look);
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
            "`{}` has a rank above 5 and a size that varies; take it at a lower rank, and reshape "
            "it in the module",
            function[id].name);
    const Var input = copy.builder().input(function[id].name, {type.dtype, folded(type.shape)});
    copy.set(id, type.rank() > kMaxCoreMlRank ? reshape(input, dims(type.shape)) : input);
  }
  copy.copy_ops([&](const Op& op, std::vector<Given> arguments) {
    if (!has_high_rank(function, op)) {
      return copy.builder().results(op.type, arguments);
    }
    const Shape& shape = function[op.outputs[0]].type.shape;
    Vars results = with_context(function.name_of(op), [&] {
      return Folding(copy.builder(), op, std::move(arguments), shape).results();
    });
    for (Var& result : results) {
      result = std::ranges::count(shape, kUnknown) > 1 ? result : reshape(result, dims(shape));
    }
    return results;
  });
  Vars outputs = copy.outputs();
  for (Var& output : outputs) {
    require(output.rank() <= kMaxCoreMlRank || std::ranges::count(output.shape(), kUnknown) < 2,
            "an output has a rank above 5 and several sizes that vary; reshape it in the module");
    output = output.rank() > kMaxCoreMlRank
                 ? reshape(output, leading_merged(sizes(output), kMaxCoreMlRank))
                 : output;
    output = copy.builder().named_copy(output, "result");
  }
  function = copy.finish(outputs);
}

}  // namespace aneroid::passes
