#include "repairs/catalogue.h"

#include <algorithm>

namespace aneroid {

std::span<const Repair> all_repairs() {
  using namespace repairs;  // NOLINT(google-build-using-namespace)
  // Forms are settled before boundaries move, and the program is cut last.
  static const std::vector<Repair> repairs = {
      take_diagonal(),
      widen_indices(),
      widen_data(),
      decode_small_weights(),
      requantize(),
      soften_masks(),
      unfuse_attention(),
      rescale_squares(),
      stabilize_softplus(),
      stabilize_log_sum_exp(),
      stabilize_log_softmax(),
      flatten_batch_norm(),
      tile_as_numbers(),
      pad_before_conv(),
      linear_as_matmul(),
      pad_by_copies(),
      pow_as_exp2(),
      stride_after_conv(),
      size_slices(),
      split_kernels(),
      group_heads(),
      state_to_buffer(),
      unstack_caches(),
      split_wide_outputs(),
      split_wide_layers(),
      match_host_dtypes(),
      hoist_cpu_work("runtime-slice"),
      hoist_cpu_work("runtime-gather"),
      hoist_cpu_work("int32-ops"),
      hoist_cpu_work("cpu-only-op"),
      hoist_cpu_work("fp32-ops"),
      cut_program(),
  };
  return repairs;
}

std::optional<RepairGrade> repair_grade(const Model& model, const Finding& finding) {
  // A diagonal's wrong shape is mended along with it.
  const std::string_view rule =
      finding.rule->id == "output-mismatch" ? "diagonal-as-mask" : finding.rule->id;
  const auto repair = std::ranges::find_if(all_repairs(), [&](const Repair& r) {
    return r.rule == rule && (r.suits == nullptr || r.suits(model, finding));
  });
  if (repair == all_repairs().end()) {
    return std::nullopt;
  }
  return repair->moves_boundary && !model.host ? RepairGrade::Interface : repair->grade;
}

int Patient::rewrite_named(
    const std::function<Replacement(Builder&, const Graph&, const Op&)>& replace) const {
  Function& edited = edit();
  const Graph graph(edited);
  return rewrite(edited, [&](Builder& builder, const Op& op) {
    return std::ranges::binary_search(finding.ops, op.index) ? replace(builder, graph, op)
                                                             : std::nullopt;
  });
}

std::string repairs::done_to(int count, std::string_view what) {
  return count == 0 ? "" : fmt::format("{} ({})", what, counted(count, "op"));
}

Var repairs::operand(Builder& builder, const Op& op, std::string_view parameter) {
  const std::optional<ValueId> id = op.input(parameter);
  require(id.has_value(), "{} has no `{}`", op.type, parameter);
  return builder[*id];
}

}  // namespace aneroid
