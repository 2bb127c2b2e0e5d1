#pragma once

#include "repairs/repair.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::repairs {

using namespace expr;  // NOLINT(google-build-using-namespace): repairs are written in these.

Repair take_diagonal();
Repair widen_indices();
Repair widen_data();
Repair requantize();
Repair decode_small_weights();

Repair rescale_squares();
Repair stabilize_softplus();
Repair stabilize_log_sum_exp();
Repair stabilize_log_softmax();
Repair soften_masks();

Repair unfuse_attention();
Repair group_heads();
Repair size_slices();

Repair flatten_batch_norm();
Repair tile_as_numbers();
Repair pad_before_conv();
Repair linear_as_matmul();
Repair pad_by_copies();
Repair pow_as_exp2();
Repair stride_after_conv();
Repair split_kernels();

Repair state_to_buffer();
Repair unstack_caches();
Repair split_wide_outputs();
Repair split_wide_layers();
Repair match_host_dtypes();
Repair hoist_cpu_work(std::string_view rule);
Repair cut_program();

/// "`what` in 3 ops", or nothing if `count` is 0.
std::string done_to(int count, std::string_view what);

/// The argument `parameter` of `op`, which must have it.
Var operand(Builder& builder, const Op& op, std::string_view parameter);

}  // namespace aneroid::repairs
