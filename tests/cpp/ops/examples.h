#pragma once

#include <random>

#include "ops/notation.h"

namespace aneroid {

/// A call, and the results that MIL's documentation of the op implies.
struct Example {
  std::string_view call;
  std::string_view results;
};

inline constexpr Example kExamples[] = {
    // Elementwise
    {"acos x=fp32[2](-0.5,0.25)", "fp32[2](2.094395,1.318116)"},
    {"asin x=fp32[2](-0.5,0.25)", "fp32[2](-0.5235988,0.2526803)"},
    {"atan x=fp32[2](-0.5,0.25)", "fp32[2](-0.4636476,0.2449787)"},
    {"atanh x=fp32[2](-0.5,0.25)", "fp32[2](-0.5493061,0.2554128)"},
    {"cos x=fp32[2](-0.5,0.25)", "fp32[2](0.8775826,0.9689124)"},
    {"cosh x=fp32[2](-0.5,0.25)", "fp32[2](1.127626,1.031413)"},
    {"erf x=fp32[2](-0.5,0.25)", "fp32[2](-0.5204999,0.2763264)"},
    {"exp x=fp32[2](-0.5,0.25)", "fp32[2](0.6065307,1.284025)"},
    {"sin x=fp32[2](-0.5,0.25)", "fp32[2](-0.4794255,0.247404)"},
    {"sinh x=fp32[2](-0.5,0.25)", "fp32[2](-0.5210953,0.2526123)"},
    {"tan x=fp32[2](-0.5,0.25)", "fp32[2](-0.5463025,0.2553419)"},
    {"tanh x=fp32[2](-0.5,0.25)", "fp32[2](-0.4621172,0.2449187)"},
    {"abs x=fp32[4](-2.5,0,1.5,7)", "fp32[4](2.5,0,1.5,7)"},
    {"ceil x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-2,0,2,7)"},
    {"floor x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-3,0,1,7)"},
    {"exp2 x=fp32[4](-2.5,0,1.5,7)", "fp32[4](0.1767767,1,2.828427,128)"},
    {"relu x=fp32[4](-2.5,0,1.5,7)", "fp32[4](0,0,1.5,7)"},
    {"relu6 x=fp32[4](-2.5,0,1.5,7)", "fp32[4](0,0,1.5,6)"},
    {"round x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-2,0,2,7)"},
    {"sigmoid x=fp32[4](-2.5,0,1.5,7)", "fp32[4](0.07585818,0.5,0.8175745,0.9990889)"},
    {"sign x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-1,0,1,1)"},
    {"silu x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-0.1896455,0,1.226362,6.993623)"},
    {"softplus x=fp32[4](-2.5,0,1.5,7)", "fp32[4](0.07888973,0.6931472,1.701413,7.000911)"},
    {"softsign x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-0.7142857,0,0.6,0.875)"},
    {"square x=fp32[4](-2.5,0,1.5,7)", "fp32[4](6.25,0,2.25,49)"},
    {"identity x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-2.5,0,1.5,7)"},
    {"gelu x=fp32[4](-2.5,0,1.5,7)", "fp32[4](-0.01552416,0,1.399789,7)"},
    {"gelu x=fp32[4](-2.5,0,1.5,7) mode='TANH_APPROXIMATION'", "fp32[4](-0.01508427,0,1.399572,7)"},
    {"gelu x=fp32[4](-2.5,0,1.5,7) mode='SIGMOID_APPROXIMATION'",
     "fp32[4](-0.03498617,0,1.391662,6.999953)"},
    {"clamped_relu x=fp32[4](-2.5,0,1.5,7) alpha=0.5 beta=6.0", "fp32[4](-1.25,0,1.5,6)"},
    {"clip x=fp32[4](-2.5,0,1.5,7) alpha=-1.0 beta=2.0", "fp32[4](-1,0,1.5,2)"},
    {"elu x=fp32[4](-2.5,0,1.5,7) alpha=2.0", "fp32[4](-1.83583,0,1.5,7)"},
    {"leaky_relu x=fp32[4](-2.5,0,1.5,7) alpha=0.5", "fp32[4](-1.25,0,1.5,7)"},
    {"linear_activation x=fp32[4](-2.5,0,1.5,7) alpha=2.0 beta=1.0", "fp32[4](-4,1,4,15)"},
    {"scaled_tanh x=fp32[4](-2.5,0,1.5,7) alpha=2.0 beta=0.5",
     "fp32[4](-1.696567,0,1.270298,1.996356)"},
    {"sigmoid_hard x=fp32[4](-2.5,0,1.5,7) alpha=0.25 beta=0.5", "fp32[4](0,0.5,0.875,1)"},
    {"threshold x=fp32[4](-2.5,0,1.5,7) alpha=1.0", "fp32[4](1,1,1.5,7)"},
    {"thresholded_relu x=fp32[4](-2.5,0,1.5,7) alpha=2.0", "fp32[4](-0,0,0,7)"},
    {"sqrt x=fp32[2](4,-1)", "fp32[2](2,nan)"},
    {"rsqrt x=fp32[2](3,15) epsilon=1.0", "fp32[2](0.5,0.25)"},
    {"inverse x=fp32[2](0,1)", "fp32[2](10000,0.9999)"},
    {"log x=fp32[2](1,2) epsilon=1.0", "fp32[2](0.6931472,1.098612)"},
    {"logical_not x=bool[2](1,0)", "bool[2](0,1)"},
    {"cast x=fp32[3](-1.7,0.2,2.9) dtype='int32'", "[-1,0,2]"},
    {"cast x=fp32[2](2049,70000) dtype='fp16'", "fp16[2](2048,inf)"},
    {"prelu x=fp32[1,2,2](-1,2,-3,4) alpha=fp32[2](2,3)", "fp32[1,2,2](-2,2,-9,4)"},
    {"softplus_parametric x=fp32[1,2,1](0,9) alpha=fp32[2] beta=fp32[2]",
     "fp32[1,2,1](0.6931472,36)"},
    {"add x=fp32[2,1] y=fp32[3]", "fp32[2,3](2,3,4,3,4,5)"},
    {"sub x=1.0 y=fp32[2]", "fp32[2](0,-1)"},
    {"mul x=fp32[2] y=fp32[2]", "fp32[2](1,4)"},
    {"real_div x=fp32[2] y=fp32[2](4,0)", "fp32[2](0.25,inf)"},
    {"floor_div x=[7,-7] y=2", "[3,-4]"},
    {"mod x=[7,-7] y=3", "[1,-1]"},
    {"pow x=fp32[2](-2,3) y=3.0", "fp32[2](-8,27)"},
    {"maximum x=fp32[3](1,nan,1) y=fp32[3](2,2,nan)", "fp32[3](2,nan,nan)"},
    {"minimum x=fp32[3](1,nan,1) y=fp32[3](2,2,nan)", "fp32[3](1,nan,nan)"},
    {"equal x=fp32[3] y=2.0", "bool[3](0,1,0)"},
    {"not_equal x=fp32[3] y=2.0", "bool[3](1,0,1)"},
    {"greater x=fp32[3] y=2.0", "bool[3](0,0,1)"},
    {"greater_equal x=fp32[3] y=2.0", "bool[3](0,1,1)"},
    {"less x=fp32[3] y=2.0", "bool[3](1,0,0)"},
    {"less_equal x=fp32[3] y=2.0", "bool[3](1,1,0)"},
    {"logical_and x=bool[2](0,1) y=bool[2,1](0,1)", "bool[2,2](0,0,0,1)"},
    {"logical_or x=bool[2](0,1) y=bool[2,1](0,1)", "bool[2,2](0,1,1,1)"},
    {"logical_xor x=bool[2](0,1) y=bool[2,1](0,1)", "bool[2,2](0,1,1,0)"},
    {"select cond=bool[2](1,0) a=fp32[2,2] b=-1.0", "fp32[2,2](1,-1,3,-1)"},
    // Reductions and normalisation
    {"reduce_sum x=fp32[2,3] axes=[0]", "fp32[3](5,7,9)"},
    {"reduce_mean x=fp32[2,3] axes=[-1] keep_dims=true", "fp32[2,1](2,5)"},
    {"reduce_max x=fp32[2,3]", "6.0"},
    {"reduce_min x=fp32[2,3] axes=[1]", "fp32[2](1,4)"},
    {"reduce_prod x=fp32[2,2]", "24.0"},
    {"reduce_sum_square x=fp32[3]", "14.0"},
    {"reduce_l1_norm x=fp32[2](-3,4)", "7.0"},
    {"reduce_l2_norm x=fp32[2](-3,4)", "5.0"},
    {"reduce_log_sum x=fp32[2]", "1.098612"},
    {"reduce_log_sum_exp x=fp32[2](1000,1000)", "1000.693"},
    {"reduce_argmax x=fp32[2,3](1,5,5,9,0,2) axis=1", "[1,0]"},
    {"reduce_argmin x=fp32[2,3](1,5,5,9,0,2) axis=0", "[0,1,1]"},
    {"argsort x=fp32[3](2,9,4) ascending=true", "[0,2,1]"},
    {"topk x=fp32[3](2,9,4) k=2", "fp32[2](9,4) [1,2]"},
    {"cumsum x=fp32[3] axis=0 exclusive=true reverse=true", "fp32[3](5,3,0)"},
    {"softmax x=fp32[2,2](0,1,-inf,1) axis=0", "fp32[2,2](1,0.5,0,0.5)"},
    {"layer_norm x=fp32[2,2] axes=[0] gamma=fp32[2] beta=fp32[2] epsilon=3.0",
     "fp32[2,2](0.5,0.5,3,3)"},
    {"instance_norm x=fp32[1,2,2](1,3,0,2) gamma=fp32[2] epsilon=3.0",
     "fp32[1,2,2](-0.5,0.5,-1,1)"},
    {"batch_norm x=fp32[1,2,1](3,8) mean=fp32[2] variance=fp32[2](3,8) epsilon=1.0",
     "fp32[1,2,1](1,2)"},
    {"l2_norm x=fp32[1,1,2](3,4)", "fp32[1,1,2](0.6,0.8)"},
    {"local_response_norm x=fp32[1,2,1,1] size=3 alpha=3.0 beta=1.0 k=5.0",
     "fp32[1,2,1,1](0.1,0.2)"},
    {"local_response_norm x=fp32[2,1,1] size=3 alpha=3.0 beta=1.0 k=5.0", "fp32[2,1,1](0.1,0.2)"},
    // Products and windows
    {"linear x=fp32[1,2] weight=fp32[3,2] bias=fp32[3]", "fp32[1,3](6,13,20)"},
    {"matmul x=fp32[2,2] y=fp32[2,2] transpose_x=true", "fp32[2,2](10,14,14,20)"},
    {"matmul x=fp32[2] y=fp32[2,2,1]", "fp32[2,1](5,11)"},
    {"einsum values=fp32[1,1,2] values=fp32[2,1,2] equation='chw,whr->chr'", "fp32[1,1,2](7,10)"},
    {"scaled_dot_product_attention query=fp32[1,1,4](1,0,0,0) key=fp32[1,2,4] value=fp32[1,2,1]",
     "fp32[1,1,1](1.880797)"},
    {"scaled_dot_product_attention query=fp32[1,2,1] key=fp32[1,2,1] value=fp32[1,2,1] "
     "attn_mask=bool[2,2](1,0,0,1)",
     "fp32[1,2,1](1,2)"},
    {"conv x=fp32[1,1,4] weight=fp32[1,1,2] bias=fp32[1] pad_type='same'", "fp32[1,1,4](6,9,12,5)"},
    {"conv x=fp32[1,2,5] weight=fp32[2,1,2] groups=2 strides=[2] dilations=[2]",
     "fp32[1,2,2](7,13,50,64)"},
    {"conv x=fp32[1,2,1,2] weight=fp32[1,2,1,2] pad_type='custom' pad=[0,0,1,0]",
     "fp32[1,1,1,2](14,30)"},
    {"conv_transpose x=fp32[1,1,2] weight=fp32[1,1,3] strides=[2]", "fp32[1,1,5](1,2,5,4,6)"},
    {"conv_quantized x=fp32[1,1,2] weight=uint8[1,1,2] quantization_type='linear' quant_scale=2.0 "
     "quant_bias=1.0",
     "fp32[1,1,1](13)"},
    {"max_pool x=fp32[1,1,5] kernel_sizes=[2] strides=[2] pad_type='valid' ceil_mode=true",
     "fp32[1,1,3](2,4,5)"},
    {"avg_pool x=fp32[1,1,3] kernel_sizes=[2] pad_type='same'", "fp32[1,1,3](1.5,2.5,1.5)"},
    {"avg_pool x=fp32[1,1,3] kernel_sizes=[2] pad_type='same' exclude_padding_from_average=true",
     "fp32[1,1,3](1.5,2.5,3)"},
    {"l2_pool x=fp32[1,1,2](3,4) kernel_sizes=[2] pad_type='valid'", "fp32[1,1,1](5)"},
    {"rnn x=fp32[2,1,1] initial_h=fp32[1,1] weight_ih=fp32[1,1](2) weight_hh=fp32[1,1](3) "
     "activation='relu' output_sequence=true",
     "fp32[2,1,1](5,19) fp32[1,1](19)"},
    {"gru x=fp32[1,1,1] initial_h=fp32[1,1] weight_ih=fp32[3,1](0,1,0) weight_hh=fp32[3,1](0,2,0)",
     "fp32[1,1,1](0.9820138) fp32[1,1](0.9820138)"},
    {"lstm x=fp32[1,1,1] initial_h=fp32[1,1] initial_c=fp32[1,1] weight_ih=fp32[4,1](0,0,0,1) "
     "weight_hh=fp32[4,1](0,0,0,0)",
     "fp32[1,1,1](0.3534092) fp32[1,1](0.3534092) fp32[1,1](0.8807971)"},
    // Shapes, slices and indices
    {"reshape x=fp32[2,3] shape=[-1,2]", "fp32[3,2]"},
    {"reshape_like x=fp32[6] ref_tensors=fp32[1,3,2] begins=1 ends=0 end_masks=true", "fp32[3,2]"},
    {"expand_dims x=fp32[2] axes=[0,-1]", "fp32[1,2,1]"},
    {"squeeze x=fp32[1,2,1] axes=[2]", "fp32[1,2]"},
    {"flatten2d x=fp32[2,2,2] axis=2", "fp32[4,2]"},
    {"transpose x=fp32[2,3] perm=[1,0]", "fp32[3,2](1,4,2,5,3,6)"},
    {"pixel_shuffle x=fp32[1,8,1,1] upscale_factor=2", "fp32[1,2,2,2]"},
    {"pixel_unshuffle x=fp32[1,2,2,2] downscale_factor=2", "fp32[1,8,1,1]"},
    {"depth_to_space x=fp32[1,8,1,1] block_size=2", "fp32[1,2,2,2](1,3,5,7,2,4,6,8)"},
    {"space_to_depth x=fp32[1,2,2,2] block_size=2", "fp32[1,8,1,1](1,5,2,6,3,7,4,8)"},
    {"space_to_batch x=fp32[1,1,1,3] block_shape=[1,2] paddings=int32[2,2](0,0,1,0)",
     "fp32[2,1,1,2](0,2,1,3)"},
    {"batch_to_space x=fp32[2,1,1,2] block_shape=[1,2] crops=int32[2,2](0,0,1,0)",
     "fp32[1,1,1,3](3,2,4)"},
    {"crop x=fp32[1,2,3] crop_height=[1,0] crop_width=[0,1]", "fp32[1,1,2](4,5)"},
    {"concat values=fp32[2,1] values=fp32[2,2] axis=1", "fp32[2,3](1,1,2,2,3,4)"},
    {"concat values=fp32[2] values=fp32[2](8,9) axis=0 interleave=true", "fp32[4](1,8,2,9)"},
    {"stack values=fp32[2] values=fp32[2](8,9) axis=-1", "fp32[2,2](1,8,2,9)"},
    {"split x=fp32[3] split_sizes=[1,2] axis=0", "fp32[1] fp32[2](2,3)"},
    {"tile x=fp32[2,1] reps=[2,2]", "fp32[4,2](1,1,2,2,1,1,2,2)"},
    {"pad x=fp32[1,2] pad=[1,0] constant_val=7.0", "fp32[1,3](7,1,2)"},
    {"pad x=fp32[3] pad=[2,1] mode='reflect'", "fp32[6](3,2,1,2,3,2)"},
    {"slice_by_index x=fp32[2,4] begin=[1,-1] end=[0,0] stride=[1,-2] squeeze_mask=bool[2](1,0)",
     "fp32[2](8,6)"},
    {"slice_by_size x=fp32[2,3] begin=[0,1] size=[-1,1]", "fp32[2,1](2,5)"},
    {"slice_update x=fp32[4] update=fp32[2](8,9) begin=[1] end=[4] stride=[2]", "fp32[4](1,8,3,9)"},
    {"reverse x=fp32[2,2] axes=[1]", "fp32[2,2](2,1,4,3)"},
    {"reverse_sequence x=fp32[2,3] lengths=[2,3] seq_axis=1", "fp32[2,3](2,1,3,6,5,4)"},
    {"sliding_windows x=fp32[4] axis=0 size=2 stride=2", "fp32[2,2]"},
    {"band_part x=fp32[2,2] lower=0 upper=-1", "fp32[2,2](1,2,0,4)"},
    {"gather x=fp32[3,2] indices=[2,0]", "fp32[2,2](5,6,1,2)"},
    {"gather ios16 x=fp32[2,2] indices=int32[2,1](-1,0) axis=1 batch_dims=1", "fp32[2,1](2,3)"},
    {"gather_along_axis x=fp32[2,2] indices=int32[1,2](1,0) axis=0", "fp32[1,2](3,2)"},
    {"gather_nd x=fp32[2,2] indices=int32[1,2](1,0)", "fp32[1](3)"},
    {"scatter data=fp32[3] indices=[2,2] updates=fp32[2] mode='add'", "fp32[3](1,2,6)"},
    {"scatter_along_axis data=fp32[2,2] indices=int32[1,2](1,0) updates=fp32[1,2](8,9) "
     "mode='update'",
     "fp32[2,2](1,9,8,4)"},
    {"scatter_nd data=fp32[2,2] indices=int32[1,1](1) updates=fp32[1,2] mode='mul'",
     "fp32[2,2](1,2,3,8)"},
    {"fill shape=[2] value=7.0", "fp32[2](7,7)"},
    {"fill_like ref_tensor=fp32[2] value=7", "[7,7]"},
    {"shape x=fp32[2,3]", "[2,3]"},
    {"range_1d start=5 end=0 step=-2", "[5,3,1]"},
    {"one_hot indices=[1,5] one_hot_vector_size=2", "int32[2,2](0,1,0,0)"},
    {"non_zero x=fp32[2,2](0,1,1,0)", "int32[2,2](0,1,1,0)"},
    {"random_bernoulli shape=[2] prob=1.0", "fp32[2](1,1)"},
    {"random_uniform shape=[2] low=3.0 high=3.0", "fp32[2](3,3)"},
    {"random_normal shape=[2] mean=3.0 stddev=0.0", "fp32[2](3,3)"},
    {"random_categorical x=fp32[1,3](0,0,1) mode='probs' size=2", "fp32[1,2](2,2)"},
    // Images
    {"upsample_nearest_neighbor x=fp32[1,1,2] scale_factor_width=2", "fp32[1,1,4](1,1,2,2)"},
    {"upsample_bilinear x=fp32[1,1,2] scale_factor_width=2 align_corners=false",
     "fp32[1,1,4](1,1.25,1.75,2)"},
    {"resize_bilinear x=fp32[1,1,2] target_size_width=3 sampling_mode='STRICT_ALIGN_CORNERS'",
     "fp32[1,1,3](1,1.5,2)"},
    {"resize_nearest_neighbor x=fp32[1,1,2] target_size_height=1 target_size_width=4",
     "fp32[1,1,4](1,1,2,2)"},
    {"resize x=fp32[1,1,2] shape=[0,1,4] resized_dims=2", "fp32[1,1,4](1,1.5,2,2)"},
    {"resample x=fp32[1,1,2,2] coordinates=fp32[1,1,2,2](0.5,1,-3,0) sampling_mode='bilinear' "
     "padding_mode='constant' padding_value=9.0 coordinates_mode='unnormalized' align_corners=true",
     "fp32[1,1,1,2](3.5,9)"},
    {"affine x=fp32[1,1,2,2] transform_matrix=fp32[1,6](-1,0,0,0,1,0) output_height=2 "
     "output_width=2 sampling_mode='bilinear' padding_mode='constant' padding_value=0.0 "
     "coordinates_mode='normalized_minus_one_to_one' align_corners=true",
     "fp32[1,1,2,2](2,1,4,3)"},
    {"crop_resize x=fp32[1,1,2,2] boxes=fp32[1,4](1,0,1,1) target_width=3 "
     "sampling_mode='ALIGN_CORNERS'",
     "fp32[1,1,1,3](3,3.5,4)"},
    {"non_maximum_suppression ios15 boxes=fp32[1,2,4](0,0,2,2,0,0,2,3) scores=fp32[1,2,1] "
     "iou_threshold=0.5 score_threshold=0.0 max_boxes=2",
     "fp32[1,2,4](0,0,2,3,0,0,0,0) fp32[1,2,1](2,0) int32[1,2](1,-1) [1]"},
    // Compression
    {"quantize input=fp32[3](1.25,-99,0.75) scale=0.5 output_dtype='int8'", "int8[3](2,-128,2)"},
    {"dequantize input=int8[2,2] scale=fp32[2] zero_point=int8[2] axis=0", "fp32[2,2](0,1,2,4)"},
    {"constexpr_affine_dequantize quantized_data=int8[2,2] zero_point=int8[](1) scale=fp32[2] "
     "axis=1",
     "fp32[2,2](0,2,2,6)"},
    {"constexpr_blockwise_shift_scale data=int4[1,4](-8,7,1,2) scale=fp32[1,2] "
     "offset=int4[1,2](0,1)",
     "fp32[1,4](-8,7,0,2)"},
    {"constexpr_cast source_val=fp16[2] output_dtype='fp32'", "fp32[2]"},
    {"constexpr_lut_to_dense ios16 indices=uint8[1](27) lut=fp32[4] shape=[2,2]",
     "fp32[2,2](4,3,2,1)"},
    {"constexpr_lut_to_dense indices=uint1[2,2](0,1,1,0) lut=fp32[2,1,2,1]", "fp32[2,2](1,2,4,3)"},
    {"constexpr_sparse_to_dense nonzero_data=fp32[2] mask=uint1[3](1,0,1)", "fp32[3](1,0,2)"},
    {"constexpr_lut_to_sparse indices_mask=uint1[3](1,0,1) indices_nonzero_data=uint1[2](1,0) "
     "lut=fp32[1,2,1]",
     "uint1[3](1,0,1) fp32[2](2,1)"},
    {"constexpr_sparse_blockwise_shift_scale data_mask=uint1[2](0,1) nonzero_data=int8[1](3) "
     "scale=fp32[2]",
     "uint1[2](0,1) fp32[1](6)"},
};

/// `call` with one argument dropped, or changed in its dtype, its shape or one of its values.
inline Call damaged(Call call, std::mt19937& engine) {
  constexpr DType kTypes[] = {DType::Bool, DType::F16, DType::F32, DType::F64,
                              DType::BF16, DType::I4,  DType::I8,  DType::I32,
                              DType::I64,  DType::U1,  DType::U8};
  constexpr double kValues[] = {0,  1,       2,      3,       -1,  -2,      -7,
                                31, -0x1p31, 0x1p62, -0x1p63, NAN, INFINITY};
  const auto place = call.arguments.begin() + engine() % call.arguments.size();
  Tensor& tensor = place->second;
  if (tensor.dtype() == DType::String || engine() % 12 == 0) {
    tensor = engine() % 2 == 0 ? string_scalar("same") : int_scalar(1);
    if (call.arguments.size() > 1 && engine() % 2 == 0) {
      call.arguments.erase(place);
    }
    return call;
  }
  std::vector<double> values = tensor.to_reals();
  Shape shape = tensor.shape();
  DType dtype = tensor.dtype();
  if (const auto change = engine() % 6; change == 0) {
    dtype = kTypes[engine() % std::size(kTypes)];
  } else if (change == 1) {
    shape.insert(shape.begin(), engine() % 3);
  } else if (change == 2 && !shape.empty()) {
    shape.pop_back();
  } else if (change == 3 && !shape.empty()) {
    shape[engine() % shape.size()] = engine() % 5;
  } else if (!values.empty()) {
    values[engine() % values.size()] = kValues[engine() % std::size(kValues)];
  }
  values.resize(element_count(shape), 1);
  tensor = Tensor::from_reals(dtype, shape, values);
  return call;
}

}  // namespace aneroid
