#include "lower/size_names.h"

#include <algorithm>

#include "rewrite/dim.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

/// Whether a node drops an axis if its size is 1, and that size varies.
bool squeezes_varying_axis(const torch::FxGraph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const torch::Node& node) {
    const auto input = node.op.starts_with("aten::squeeze") && !node.inputs.empty()
                           ? graph.values.find(node.inputs[0].second.text)
                           : graph.values.end();
    if (input == graph.values.end() || input->second.type.is_static()) {
      return false;
    }
    const Shape& shape = input->second.type.shape;
    if (node.inputs.size() == 1) {
      return true;
    }
    const torch::Argument& axes = node.inputs[1].second;
    return std::ranges::any_of(
        axes.kind == torch::Argument::Kind::List ? axes.items : std::vector{axes},
        [&](const torch::Argument& axis) {
          return shape[axis_in(axis.integer, static_cast<int>(shape.size()))] == kUnknown;
        });
  });
}

/// PyTorch records 2 as the least size that it reasoned about, but runs 1 as well. So do we, unless
/// the graph then means something else than the one that is lowered.
torch::SizeRanges runnable_ranges(const torch::ExportedProgram& program) {
  const int64_t least = squeezes_varying_axis(program.graph) ? 2 : 1;
  torch::SizeRanges ranges = program.ranges;
  for (auto& [formula, range] : ranges) {
    const bool is_input_size = formula.starts_with('s') && !contains(formula, " ");
    if (is_input_size && range.lower <= 2 && range.lower != range.upper) {
      range.lower = least;
    }
  }
  return ranges;
}

}  // namespace

SizeNames::SizeNames(const torch::ExportedProgram& program) : ranges_(runnable_ranges(program)) {}

std::vector<NamedSize> SizeNames::of(const torch::ValueInfo& value) {
  std::vector<NamedSize> sizes(value.type.is_static() ? 0 : value.formulas.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (value.type.shape[axis] == kUnknown) {
      const auto [entry, is_new] = known_.try_emplace(value.formulas[axis].name());
      if (is_new) {
        entry->second = bounds(value.formulas[axis]);
      }
      sizes[axis] = {entry->first, entry->second};
    }
  }
  return sizes;
}

SizeRange SizeNames::bounds(const torch::SizeFormula& formula) const {
  const SizeRange range = formula.range(ranges_);
  const auto recorded = ranges_.find(formula.text());
  if (recorded == ranges_.end()) {
    return range;
  }
  const auto [lower, upper] = recorded->second;
  return {lower > 2 ? lower : range.lower,
          range.upper == kUnknown && upper <= INT32_MAX ? upper : range.upper};
}

}  // namespace aneroid::lower
