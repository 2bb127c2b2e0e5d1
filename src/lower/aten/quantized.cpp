// torchao's and ExecuTorch's quantisation ops. A constant stays compressed wherever Core ML can
// hold it so; anything else is spelled out as arithmetic.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lower/aten/families.h"
#include "rewrite/compressed.h"

namespace aneroid::lower {
namespace {

/// A scale and a zero point, with the rank of the tensor that they are for and one entry per block.
struct Grid {
  Var scale;
  std::optional<Var> zero;
  double low;
  double high;
};

/// Repeats each entry of `x` over its block of a tensor like `whole`.
Var over_blocks(Var x, Var whole) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!size(x, axis).is(1) && x.shape()[axis] != whole.shape().at(axis)) {
      Dims repeats(x.rank() + 1, 1);
      repeats[axis + 1] = size(whole, axis) / size(x, axis);
      x = flatten(tile(unsqueeze(x, axis + 1), repeats), axis, axis + 1);
    }
  }
  return x;
}

Grid grid_of(Call c, std::string_view scale, std::string_view zero, const Dims& blocks,
             DType stored) {
  const double span = std::ldexp(1.0, bits_of(stored));
  const double low = is_signed_integer(stored) ? -span / 2 : 0;
  Grid grid{reshape(c.operand(scale, DType::F32), blocks), std::nullopt, c.real("quant_min", low),
            c.real("quant_max", low + span - 1)};
  grid.zero =
      c.has(zero) ? std::optional(reshape(c.operand(zero, DType::F32), blocks)) : std::nullopt;
  const std::optional<Tensor> known = grid.zero ? grid.zero->constant() : std::nullopt;
  if (known && std::ranges::count(known->to_reals(), 0.0) == known->count()) {
    grid.zero.reset();
  }
  return grid;
}

std::optional<Var> compressed(Var data, const Grid& grid) {
  const std::optional<Tensor> codes = data.constant();
  if (!codes || codes->rank() == 0 || !grid.scale.constant() ||
      (grid.zero && !grid.zero->constant())) {
    return std::nullopt;
  }
  const std::vector<double> zeros =
      grid.zero ? grid.zero->constant()->to_reals() : std::vector{0.0};
  for (const DType dtype : {DType::I4, DType::U4, DType::I8, DType::U8}) {
    const double span = std::ldexp(1.0, bits_of(dtype));
    const double low = is_signed_integer(dtype) ? -span / 2 : 0;
    const auto fits = [&](double value) {
      return value >= low && value < low + span && value == std::floor(value);
    };
    if (fits(grid.low) && fits(grid.high) && std::ranges::all_of(zeros, fits)) {
      return scaled_weight(
          data.builder(), codes->lazily_as(dtype), *grid.scale.constant(),
          grid.zero ? std::optional(grid.zero->constant()->as(dtype)) : std::nullopt);
    }
  }
  return std::nullopt;
}

/// What MIL's ops on activations take for `grid`, if they can: 8 bits, and one fixed scale.
std::optional<std::vector<Given>> activation_grid(Var x, const Grid& grid, DType dtype) {
  const std::optional<double> scale = known_number(grid.scale);
  const std::optional<double> zero = grid.zero ? known_number(*grid.zero) : 0.0;
  const double low = dtype == DType::I8 ? -128 : 0;
  if (x.constant() || x.rank() == 0 || bits_of(dtype) != 8 || !(scale > 0) ||
      !(zero >= low && zero <= low + 255) || *zero != std::floor(*zero) ||
      x.builder().function().opset() < Opset::Ios17) {
    return std::nullopt;
  }
  return std::vector<Given>{{"scale", x.builder().number(DType::F32, *scale)},
                            {"zero_point", x.builder().number(dtype, *zero)}};
}

/// The result of `quantize` that `data` is a cast of, if it is.
std::optional<Var> as_quantized(Var data) {
  const Op* widening = data.builder().producer(data, "cast");
  const Var codes = widening != nullptr ? data.builder()[widening->input("x").value()] : data;
  return data.builder().producer(codes, "quantize") != nullptr ? std::optional(codes)
                                                               : std::nullopt;
}

Var dequantized(Var data, const Grid& grid) {
  if (const std::optional<Var> codes = as_quantized(data)) {
    if (auto arguments = activation_grid(*codes, grid, codes->dtype())) {
      arguments->emplace_back("input", *codes);
      return data.builder().op("dequantize", *arguments);
    }
  }
  if (const std::optional<Var> weight = compressed(data, grid)) {
    return *weight;
  }
  const Var x = cast(data, DType::F32);
  return (grid.zero ? x - over_blocks(*grid.zero, x) : x) * over_blocks(grid.scale, x);
}

Var quantized(Var x, const Grid& grid, DType dtype) {
  if (auto arguments = activation_grid(x, grid, dtype)) {
    const double scale = known_number(grid.scale).value();
    const double zero = grid.zero ? known_number(*grid.zero).value() : 0;
    const bool is_narrower = grid.high - grid.low < 255;
    arguments->emplace_back(
        "input", is_narrower ? clamp(x, (grid.low - zero) * scale, (grid.high - zero) * scale) : x);
    arguments->emplace_back("output_dtype", name_of(dtype));
    return x.builder().op("quantize", *arguments);
  }
  const Var steps = unary("round", x * over_blocks(1 / grid.scale, x));
  return clamp(grid.zero ? steps + over_blocks(*grid.zero, x) : steps, grid.low, grid.high);
}

/// How many blocks lie along each axis.
using Blocks = Dims (*)(Call);

Dims listed_blocks(Call c) {
  Dims counts = sizes(c.stored(c.first()));
  const Dims block = c.dim_list("block_size");
  require(block.size() == counts.size(), "`block_size` must have {} values", counts.size());
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    counts[axis] = block[axis].is(-1) ? 1 : counts[axis] / block[axis];
  }
  return counts;
}

Dims one_block(Call c) {
  return Dims(c.stored(c.first()).rank(), 1);
}

Dims channel_blocks(Call c) {
  Dims counts = one_block(c);
  counts.at(c.axis("axis")) = size(c.stored(c.first()), c.axis("axis"));
  return counts;
}

/// A row, or a group within one.
Dims row_blocks(Call c) {
  const Var x = with_rank(c.stored(c.first()), 1);
  const Dims rows = part(sizes(x), 0, x.rank() - 1);
  return joined(rows,
                {c.has("group_size") ? product(sizes(c.stored("scales"))) / product(rows) : 1});
}

Grid grid_for(Call c, Blocks blocks, DType stored) {
  const bool is_plural = c.has("scales");
  return grid_of(c, is_plural ? "scales" : "scale", is_plural ? "zero_points" : "zero_point",
                 blocks(c), stored);
}

AtenOp quantizing(std::string_view names, std::string_view parameters, Blocks blocks) {
  return {names, parameters,
          [blocks](Call c) {
            require(is_integer(c.results.at(0).dtype), "only quantising to integers is supported");
            return quantized(c.operand(c.first(), DType::F32),
                             grid_for(c, blocks, c.results[0].dtype), c.results[0].dtype);
          },
          Aliasing::Moves};
}

AtenOp dequantizing(std::string_view names, std::string_view parameters, Blocks blocks) {
  return {names, parameters, [blocks](Call c) {
            return dequantized(c.stored(c.first()), grid_for(c, blocks, c.arg(c.first()).dtype));
          }};
}

/// What training with quantisation leaves in a model: a rounding, and its way back.
AtenOp faking(std::string_view names, Blocks blocks) {
  return {names, "self scale zero_point axis quant_min quant_max", [blocks](Call c) {
            const DType dtype = c.real("quant_min") < 0 ? DType::I8 : DType::U8;
            const Grid grid = grid_for(c, blocks, dtype);
            const bool fits = grid.low >= -128 && grid.high <= (dtype == DType::I8 ? 127 : 255);
            return dequantized(quantized(c.x(), grid, fits ? dtype : DType::I32), grid);
          }};
}

/// The scale and zero point that cover each block, and zero.
Vars covering_grid(Var x, const Dims& blocks, double low, double high, double least_scale,
                   bool is_symmetric) {
  Dims split_sizes;
  Ints inner;
  for (int axis = 0; axis < x.rank(); ++axis) {
    split_sizes =
        joined(split_sizes,
               {blocks[axis], size(x, axis) == blocks[axis] ? 1 : size(x, axis) / blocks[axis]});
    inner.push_back(2 * axis + 1);
  }
  const Var least = minimum(reduce("reduce_min", reshape(x, split_sizes), inner, false), 0);
  const Var most = maximum(reduce("reduce_max", reshape(x, split_sizes), inner, false), 0);
  const Var scale = maximum(
      (is_symmetric ? maximum(-least, most) * 2 : most - least) / (high - low), least_scale);
  return {scale, is_symmetric
                     ? full(x.builder(), blocks, DType::F32, std::trunc((high + low + 1) / 2))
                     : clamp(low - unary("round", least / scale), low, high)};
}

Lowered choose_affine(Call c) {
  const std::string mapping = c.text("mapping_type");
  require(mapping == "ASYMMETRIC" || mapping == "SYMMETRIC", "the mapping {} is not supported",
          mapping);
  require(c.has("quant_min") || c.text("target_dtype") == "int8",
          "give `quant_min` and `quant_max`");
  Vars chosen =
      covering_grid(c.self(), listed_blocks(c), c.real("quant_min", -128), c.real("quant_max", 127),
                    c.real("eps", std::numeric_limits<float>::epsilon()), mapping == "SYMMETRIC");
  for (size_t i = 0; i < std::min(chosen.size(), c.results.size()); ++i) {
    chosen[i] = reshape(chosen[i], dims(c.results[i].shape));
  }
  return chosen;
}

Lowered dequantize_codebook(Call c) {
  const Var codes = c.stored("codes");
  const Dims groups = listed_blocks(c);
  const Var table = reshape(c.value("codebook"), joined(groups, {-1, 1}));
  const std::optional<DType> dtype = index_dtype(c.integer("nbits"));
  if (dtype && codes.constant() && table.constant()) {
    if (const auto weight =
            palette_weight(c.builder(), codes.constant()->lazily_as(*dtype), *table.constant())) {
      return *weight;
    }
  }
  const Var starts =
      reshape(arange(c.builder(), product(groups)) * size(table, -2).var(c.builder()), groups);
  return gather(flatten(table), 0, over_blocks(starts, codes) + cast(codes, DType::I64));
}

/// Looks rows up first and scales them after, so that the table stays in its bytes.
Var embedding(Call c, int bits) {
  const Var indices = c.operand("indices", DType::I64);
  const auto rows_of = [&](Var table) {
    return cast(gather(table, 0, flatten(indices)), DType::F32);
  };
  Var codes = rows_of(c.stored("weight"));
  if (bits < 8) {
    // Four-bit codes fill a byte from its top, and two-bit ones from its bottom.
    const std::vector<double> places =
        bits == 4 ? std::vector{16.0, 1.0} : std::vector{1.0, 4.0, 16.0, 64.0};
    const Var divisors =
        c.builder().constant(Tensor::from_reals(DType::F32, {std::ssize(places)}, places));
    const double span = 1 << bits;
    const Var shifted = floor(unsqueeze(codes, -1) / divisors);
    codes = flatten(shifted - floor(shifted / span) * span - span / 2, 1);
  }
  const auto by_group = [&](std::string_view name) {
    return unsqueeze(rows_of(reshape(c.value(name), {size(c.stored("weight"), 0), -1})), 2);
  };
  const Var scales = by_group("weight_scales");
  const Var groups =
      reshape(codes, {size(codes, 0), size(scales, 1), size(codes, 1) / size(scales, 1)});
  const Var rows =
      (c.has("weight_zero_points") ? groups - by_group("weight_zero_points") : groups) * scales;
  return reshape(rows, joined(sizes(indices), {size(codes, 1)}));
}

}  // namespace

Family quantized_ops() {
  constexpr std::string_view kEmbedding =
      "weight weight_scales weight_zero_points weight_quant_min weight_quant_max indices | "
      "weight weight_scales weight_zero_points weight_quant_min weight_quant_max indices dtype";
  constexpr std::string_view kPerTensor =
      "input scale zero_point quant_min quant_max dtype | input scale zero_point quant_min "
      "quant_max dtype out_dtype";
  constexpr std::string_view kPerChannel =
      "input scales zero_points axis quant_min quant_max dtype | input scales zero_points axis "
      "quant_min quant_max dtype out_dtype";
  constexpr std::string_view kPerRow =
      "input scales zero_points quant_min quant_max dtype | input scales zero_points quant_min "
      "quant_max dtype output_dtype | w_int8 group_size";
  return {
      quantizing("torchao::quantize_affine",
                 "input block_size scale zero_point output_dtype quant_min quant_max",
                 listed_blocks),
      dequantizing("torchao::dequantize_affine",
                   "input block_size scale zero_point input_dtype quant_min quant_max output_dtype",
                   listed_blocks),
      {"torchao::choose_qparams_affine",
       "input mapping_type block_size target_dtype quant_min quant_max eps scale_dtype "
       "zero_point_dtype keepdim",
       choose_affine, Aliasing::Moves},
      faking("fake_quantize_per_tensor_affine", one_block),
      faking("fake_quantize_per_channel_affine", channel_blocks),
      {"quant::dequantize_codebook", "codes codebook nbits block_size output_dtype",
       dequantize_codebook},
      quantizing("quantized_decomposed::quantize_per_tensor", kPerTensor, one_block),
      dequantizing("quantized_decomposed::dequantize_per_tensor", kPerTensor, one_block),
      quantizing("quantized_decomposed::quantize_per_channel", kPerChannel, channel_blocks),
      dequantizing("quantized_decomposed::dequantize_per_channel", kPerChannel, channel_blocks),
      quantizing("quantized_decomposed::quantize_per_token "
                 "quantized_decomposed::quantize_per_channel_group",
                 kPerRow, row_blocks),
      dequantizing("quantized_decomposed::dequantize_per_token "
                   "quantized_decomposed::dequantize_per_channel_group",
                   kPerRow, row_blocks),
      {"quantized_decomposed::embedding_2bit", kEmbedding, [](Call c) { return embedding(c, 2); }},
      {"quantized_decomposed::embedding_4bit", kEmbedding, [](Call c) { return embedding(c, 4); }},
      {"quantized_decomposed::embedding_byte", kEmbedding, [](Call c) { return embedding(c, 8); }},
  };
}

}  // namespace aneroid::lower
