#pragma once

// What the file of each rule includes.

#include "rules/sources.h"
#include "rules/subject.h"

/// Every rule, in the order of the manual. Each is a function in a file of the same name.
#define ANEROID_RULES(RULE)  \
  RULE(output_mismatch)      \
  RULE(input_mismatch)       \
  RULE(repeated_output)      \
  RULE(delegate_argument)    \
  RULE(int64_narrowed)       \
  RULE(boundary_conversion)  \
  RULE(many_partitions)      \
  RULE(narrow_io)            \
  RULE(size_one_refused)     \
  RULE(needs_sdk)            \
  RULE(wrong_type)           \
  RULE(bad_arguments)        \
  RULE(constant_length)      \
  RULE(op_too_new)           \
  RULE(rank_limit)           \
  RULE(os_too_old)           \
  RULE(no_inputs)            \
  RULE(unknown_op)           \
  RULE(diagonal_as_mask)     \
  RULE(avg_pool_overhang)    \
  RULE(bias_axis)            \
  RULE(triangle_subtraction) \
  RULE(reciprocal_epsilon)   \
  RULE(rms_norm_rescale)     \
  RULE(narrowed_indices)     \
  RULE(narrowed_data)        \
  RULE(integer_via_fp16)     \
  RULE(quantized_table)      \
  RULE(negative_mod)         \
  RULE(dropped_antialias)    \
  RULE(softplus_overflow)    \
  RULE(logsumexp_overflow)   \
  RULE(log_of_softmax)       \
  RULE(square_overflow)      \
  RULE(stream_overflow)      \
  RULE(infinite_mask)        \
  RULE(slice_saturation)     \
  RULE(nan_test)             \
  RULE(int32_overflow)       \
  RULE(fused_attention)      \
  RULE(pow_base_two)         \
  RULE(conv_corner)          \
  RULE(gpu_attention)        \
  RULE(pad_mode)             \
  RULE(integer_linear)       \
  RULE(batch_norm_rank)      \
  RULE(strided_dilated_conv) \
  RULE(scaled_palette)       \
  RULE(bool_tile)            \
  RULE(runtime_weights)      \
  RULE(flexible_pooling)     \
  RULE(deconv_stride)        \
  RULE(deconv_crop)          \
  RULE(computed_range)       \
  RULE(narrow_state)         \
  RULE(stacked_cache)        \
  RULE(state_dtype)          \
  RULE(state_returned)       \
  RULE(constant_state)       \
  RULE(state_update)         \
  RULE(unshared_state)       \
  RULE(weights_size)         \
  RULE(long_attention)       \
  RULE(slow_compile)         \
  RULE(split_inputs)         \
  RULE(dilated_width)        \
  RULE(flexible_shapes)      \
  RULE(extent_limit)         \
  RULE(runtime_slice)        \
  RULE(block_scales)         \
  RULE(cpu_only_op)          \
  RULE(int32_ops)            \
  RULE(fp32_ops)             \
  RULE(runtime_gather)       \
  RULE(kernel_size)          \
  RULE(dynamic_shape)        \
  RULE(slow_topk)            \
  RULE(slow_palette)         \
  RULE(weight_stride)        \
  RULE(awkward_stride)       \
  RULE(last_axis_transpose)  \
  RULE(tiled_heads)

namespace aneroid::rules {

#define ANEROID_DECLARE_RULE(name) Rule name();
ANEROID_RULES(ANEROID_DECLARE_RULE)
#undef ANEROID_DECLARE_RULE

}  // namespace aneroid::rules
