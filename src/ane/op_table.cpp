#include "ane/op_table.h"

#include <array>
#include <unordered_map>

#include "support/text.h"

namespace aneroid {
namespace {

struct Group {
  OpRecord record;
  std::string_view types;
};

// Core ML's own verdicts on an M4 come from 751K/Apple-Neural-Engine-Microarchitecture-Study-M6,
// and the generations from sbryngelson/ane-guide, which bypasses Core ML. Where the two disagree,
// Core ML's verdict stands.
constexpr auto kGroups = std::to_array<Group>({
    {{13, Evidence::MeasuredByTwoOrMore, true},
     "abs add atan avg_pool batch_norm batch_to_space cast ceil clip concat conv conv_transpose "
     "depth_to_space dequantize elu equal erf exp exp2 expand_dims fill_like floor floor_div "
     "gather gather_along_axis gelu greater greater_equal identity instance_norm inverse l2_norm "
     "l2_pool layer_norm leaky_relu less less_equal linear linear_activation local_response_norm "
     "log matmul max_pool maximum minimum mul not_equal pad pixel_shuffle pixel_unshuffle pow "
     "quantize real_div reduce_l1_norm reduce_l2_norm reduce_log_sum reduce_log_sum_exp "
     "reduce_max reduce_mean reduce_min reduce_sum reduce_sum_square relu relu6 reshape resize "
     "resize_bilinear resize_nearest_neighbor reverse round rsqrt scaled_dot_product_attention "
     "scaled_tanh select sigmoid sigmoid_hard sign silu slice_by_index slice_by_size softmax "
     "softplus softsign space_to_batch space_to_depth split sqrt square squeeze stack sub tanh "
     "thresholded_relu tile transpose upsample_bilinear upsample_nearest_neighbor"},
    {{13, Evidence::MeasuredOnce, true}, "read_state slice_update write_state"},
    {{13, Evidence::MeasuredOnce, false},
     "clamped_relu crop einsum fill flatten2d logical_not prelu reduce_argmax reshape_like "
     "softplus_parametric threshold"},
    {{14, Evidence::MeasuredByTwoOrMore, true}, "affine gather_nd resample topk"},
    {{15, Evidence::MeasuredByTwoOrMore, true}, "cos sin"},
    {{15, Evidence::MeasuredOnce, false}, "reduce_argmin"},
    {{16, Evidence::MeasuredOnce, true}, "logical_and"},
    {{OpRecord::kNever, Evidence::MeasuredByTwoOrMore, true},
     "acos asin atanh band_part cosh gru lstm mod non_zero one_hot random_normal reduce_prod rnn "
     "scatter scatter_along_axis sinh sliding_windows tan"},
    {{OpRecord::kNever, Evidence::MeasuredOnce, true}, "argsort crop_resize cumsum range_1d"},
    {{OpRecord::kNever, Evidence::MeasuredOnce, false},
     "classify cond custom_layer list_gather list_length list_read list_scatter list_write "
     "make_list non_maximum_suppression random_bernoulli random_categorical reverse_sequence "
     "scatter_nd shape while_loop"},
});

}  // namespace

const OpRecord* op_record(std::string_view type) {
  static const auto records = [] {
    std::unordered_map<std::string_view, const OpRecord*> by_type;
    for (const Group& group : kGroups) {
      for (const std::string_view name : split(group.types, ' ')) {
        by_type[name] = &group.record;
      }
    }
    return by_type;
  }();
  const auto found = records.find(type);
  return found == records.end() ? nullptr : found->second;
}

}  // namespace aneroid
