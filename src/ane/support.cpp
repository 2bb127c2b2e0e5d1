#include "ane/support.h"

#include <algorithm>

#include "analysis/layers.h"
#include "ane/op_table.h"
#include "ir/core_ml_facts.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// The generation on which Core ML's verdicts were recorded op by op (an M4).
constexpr int kSurveyed = 16;
constexpr int64_t kShortAxis = 16384;
constexpr int64_t kLongAxis = 65536;
/// Seen on an M1 through private interfaces.
constexpr int64_t kLongestArgmax = 2048;

using Refusal = std::optional<Support>;

Support refuse(Obstacle obstacle, Evidence evidence, bool extrapolated, std::string reason) {
  return {false, obstacle, std::move(reason), evidence, extrapolated};
}

/// Whether `op` is a `slice_update` that lies between a `read_state` and a `write_state`.
bool updates_state(const Graph& graph, const Op& op) {
  const auto x = op.input("x");
  return op.type == "slice_update" && x && !op.outputs.empty() &&
         graph.uses.producer(*x, "read_state") != nullptr &&
         std::ranges::any_of(graph.uses.users(op.outputs[0]),
                             [](const Op* user) { return user->type == "write_state"; });
}

/// Whether `op` only works out where a state is written. Such int32 ops are recorded on the Neural
/// Engine with the write (john-rocky/CoreML-LLM, Gemma 4), which takes them as an address.
bool is_state_address(const Graph& graph, const Op& op, int steps = 4) {
  if (steps == 0 || op.outputs.size() != 1 ||
      graph.function[op.outputs[0]].type.dtype != DType::I32 ||
      !(is_one_of(op, {"add", "concat"}) || has_trait(op, kReshapes))) {
    return false;
  }
  const std::vector<const Op*>& users = graph.uses.users(op.outputs[0]);
  return !users.empty() && !graph.uses.is_returned(op.outputs[0]) &&
         std::ranges::all_of(users, [&](const Op* user) {
           return updates_state(graph, *user) || is_state_address(graph, *user, steps - 1);
         });
}

/// The taps that the compiler leaves of a kernel when it turns the stride into channels. It does so
/// by twos and threes: an M1 refused 14x14 at a stride of 14 (jvcleave/DepthStudies).
int64_t taps_after_folding(int64_t kernel, int64_t stride) {
  int64_t rest = std::max<int64_t>(stride, 1);
  for (const int64_t factor : {2, 3}) {
    while (rest % factor == 0) {
      rest /= factor;
    }
  }
  // Every stride up to 8 was taken by an M4.
  const bool folds = stride > 0 && (rest == 1 || stride <= 8);
  return folds ? (kernel - 1) / stride + 1 : kernel;
}

/// Asks of one op each question that can keep it off the Neural Engine.
class Judge {
 public:
  Judge(const Graph& graph, const Op& op, const Target& target)
      : graph_(graph), op_(op), target_(target), chip_(*target.chip) {}

  Support verdict() const;

 private:
  Refusal runtime_slice() const;
  Refusal runtime_indices() const;
  Refusal dtypes() const;
  Refusal dtype_of(ValueId id) const;
  Refusal extents() const;
  Refusal extents_of(ValueId id) const;
  Refusal lowered_width() const;
  Refusal block_scales() const;
  Refusal kernel_size() const;
  Refusal form() const;

  bool is_unsurveyed() const { return chip_.generation != kSurveyed; }
  /// Inferred from one count: all but one op of Qwen3, whose 151936 logits are then cast, ran on
  /// the engine of an M5 Pro under macOS 26 (FluidInference/mobius).
  bool splits_layer() const {
    return op_.type == "linear" && chip_.generation >= 17 && target_.os >= 26;
  }
  bool is_computed(std::string_view parameter) const {
    return op_.input(parameter) && !graph_.is_constant(op_, parameter);
  }
  /// The first refusal that `ask` gives for a computed argument or a result.
  Refusal for_tensors(Refusal (Judge::*ask)(ValueId) const) const;

  const Graph& graph_;
  const Op& op_;
  const Target& target_;
  const Chip& chip_;
};

Support Judge::verdict() const {
  const OpRecord* record = op_record(op_.type);
  if (record != nullptr && record->since == OpRecord::kNever) {
    return refuse(Obstacle::OpType, record->evidence, !record->through_core_ml,
                  fmt::format("the Neural Engine has no {}", op_.type));
  }
  if (is_state_address(graph_, op_)) {
    return {true, Obstacle::None, "", Evidence::MeasuredOnce, is_unsurveyed()};
  }
  for (const auto ask :
       {&Judge::runtime_slice, &Judge::runtime_indices, &Judge::dtypes, &Judge::extents,
        &Judge::block_scales, &Judge::kernel_size, &Judge::lowered_width, &Judge::form}) {
    if (Refusal refusal = (this->*ask)()) {
      return std::move(*refusal);
    }
  }
  if (record == nullptr) {
    return {std::nullopt, Obstacle::None,
            fmt::format("nothing is on record about {} on the Neural Engine", op_.type),
            Evidence::Anecdote, false};
  }
  if (chip_.generation < record->since) {
    return refuse(Obstacle::OpType, record->evidence, chip_.is_phone(),
                  fmt::format("the Neural Engine of the {} has no {}", chip_.title, op_.type));
  }
  return {true, Obstacle::None, "", record->evidence, is_unsurveyed() || !record->through_core_ml};
}

Refusal Judge::for_tensors(Refusal (Judge::*ask)(ValueId) const) const {
  for (const Argument& argument : op_.inputs) {
    // A state is written at a computed position in models that ship.
    if (op_.type == "slice_update" && argument.name != "x" && argument.name != "update") {
      continue;
    }
    // Only its shape is read.
    if (op_.type == "fill_like" && argument.name == "ref_tensor") {
      continue;
    }
    for (const ValueId id : argument.values) {
      if (Refusal refusal = graph_.uses.is_constant(id) ? Refusal() : (this->*ask)(id)) {
        return refusal;
      }
    }
  }
  for (const ValueId id : op_.outputs) {
    if (Refusal refusal = (this->*ask)(id)) {
      return refusal;
    }
  }
  return {};
}

Refusal Judge::runtime_slice() const {
  if (has_trait(op_, kSlices) &&
      (is_computed("begin") || is_computed("end") || is_computed("size"))) {
    return refuse(Obstacle::RuntimeSlice, Evidence::MeasuredByTwoOrMore, false,
                  "its bounds are computed at run time");
  }
  return {};
}

Refusal Judge::runtime_indices() const {
  if (op_.type != "gather" || !is_computed("indices")) {
    return {};
  }
  const DType dtype = graph_.function[*op_.input("indices")].type.dtype;
  if (dtype == DType::U16 || dtype == DType::U8) {
    return {};
  }
  return refuse(Obstacle::RuntimeIndices, Evidence::MeasuredByTwoOrMore, is_unsurveyed(),
                fmt::format("its indices are {} and computed at run time", name_of(dtype)));
}

Refusal Judge::dtypes() const {
  return for_tensors(&Judge::dtype_of);
}

Refusal Judge::dtype_of(ValueId id) const {
  const DType dtype = graph_.function[id].type.dtype;
  if (dtype == DType::F16 || dtype == DType::Bool || (is_integer(dtype) && bits_of(dtype) <= 16)) {
    return {};
  }
  if (dtype == DType::F32 && op_.type == "cast") {
    // Taken by an M4 on macOS 27 and refused in 2024; nobody has told chip from OS.
    if (chip_.generation >= kSurveyed && target_.reaches(26)) {
      return {};
    }
    return refuse(Obstacle::WideFloats, Evidence::MeasuredOnce, true,
                  "the Neural Engine casts fp32 only on recent chips and releases");
  }
  return refuse(is_float(dtype) ? Obstacle::WideFloats : Obstacle::Integers,
                is_float(dtype) ? Evidence::AppleDocumented : Evidence::MeasuredByTwoOrMore, false,
                fmt::format("the Neural Engine has no {} tensors", name_of(dtype)));
}

Refusal Judge::extents() const {
  if (Refusal refusal = for_tensors(&Judge::extents_of)) {
    return refusal;
  }
  const double length = graph_.contraction(op_);
  if (is_one_of(op_, {"linear", "matmul"}) && length > contraction_limit(chip_)) {
    return refuse(Obstacle::Extent, Evidence::MeasuredOnce, chip_.is_phone(),
                  fmt::format("it sums over {:.0f} elements; the Neural Engine takes at most {}",
                              length, contraction_limit(chip_)));
  }
  return {};
}

Refusal Judge::extents_of(ValueId id) const {
  if (graph_.is_data_dependent(id)) {
    return refuse(
        Obstacle::DynamicShape, Evidence::AppleDocumented, false,
        fmt::format("the shape of {} is known only at run time", graph_.function[id].name));
  }
  const Shape& shape = graph_.shape(id);
  const int rank = static_cast<int>(shape.size());
  if (rank > kMaxCoreMlRank) {
    return refuse(Obstacle::Form, Evidence::AppleDocumented, false,
                  fmt::format("it has a tensor of rank {}; the most is 5", rank));
  }
  // On an M3 Max, a linear's 17408 outputs passed, and so did their product, but not their silu.
  const bool ends_in_channels =
      op_.type == "linear" || (rank <= 2 && is_one_of(op_, {"add", "sub", "mul"}));
  const bool starts_with_channels = rank == 3 && op_.type.starts_with("conv");
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_channels =
        axis == rank - 1 ? ends_in_channels : axis == 1 && starts_with_channels;
    if (is_channels && splits_layer() && id == op_.outputs.at(0)) {
      continue;
    }
    const int64_t limit = is_channels ? channel_limit(chip_) : extent_limit(chip_, rank, axis);
    if (shape[axis] > limit) {
      return refuse(Obstacle::Extent, Evidence::MeasuredByTwoOrMore,
                    chip_.is_phone() && shape[axis] <= kLongAxis,
                    fmt::format("axis {} of {} has {} elements; the Neural Engine takes at most {}",
                                axis, to_string(shape), shape[axis], limit));
    }
  }
  return {};
}

/// Limits hold for the input as padded.
Refusal Judge::lowered_width() const {
  if (op_.type != "conv" || graph_.text(op_, "pad_type") != "custom") {
    return {};
  }
  const std::vector<int64_t> pad = graph_.integers(op_, "pad");
  const double width = static_cast<double>(Graph::from_end(graph_.shape(op_, "x"), 1)) +
                       Graph::from_end(pad, 1) + Graph::from_end(pad, 2);
  const auto dilations = graph_.integers(op_, "dilations");
  if (pad.size() < 2 || Graph::from_end(dilations, 1) == 1 || width <= extent_limit(chip_, 4, 3)) {
    return {};
  }
  return refuse(Obstacle::PaddedWidth, Evidence::MeasuredOnce, chip_.generation != 14,
                fmt::format("padded for its dilation, its input is {:.0f} wide; the Neural Engine "
                            "takes at most {}",
                            width, extent_limit(chip_, 4, 3)));
}

Refusal Judge::block_scales() const {
  const int64_t block = weight_format(graph_, op_).block;
  if (block == 0) {
    return {};
  }
  return refuse(Obstacle::BlockScales, Evidence::MeasuredByTwoOrMore, false,
                fmt::format("its weights are scaled in blocks of {}; the Neural Engine takes one "
                            "scale per output channel",
                            block));
}

Refusal Judge::kernel_size() const {
  const auto too_large = [&](const Shape& kernel, std::string_view limit) {
    return refuse(
        Obstacle::KernelSize, Evidence::MeasuredOnce, is_unsurveyed(),
        fmt::format("its kernel is {}; the Neural Engine takes {}", join(kernel, "x"), limit));
  };
  if (op_.type == "max_pool") {
    const Shape window = graph_.integers(op_, "kernel_sizes");
    const int64_t width = Graph::from_end(window, 1);
    // A window over the whole width is a reduction, which has no such limit.
    const bool spans_input = width == Graph::from_end(graph_.shape(op_, "x"), 1);
    return width > 8 && !spans_input ? too_large(window, "windows up to 8 wide") : Refusal();
  }
  const Shape& weight = graph_.shape(op_, "weight");
  if (!is_one_of(op_, {"conv", "conv_transpose"}) || weight.size() < 3) {
    return {};
  }
  const Shape kernel(weight.begin() + 2, weight.end());
  const std::vector<int64_t> strides = graph_.integers(op_, "strides");
  const auto taps = [&](size_t back) {
    return taps_after_folding(Graph::from_end(kernel, back), Graph::from_end(strides, back));
  };
  const bool is_first = chip_.generation == 13;
  if ((taps(1) <= (is_first ? 13 : 15) && taps(2) <= (is_first ? 29 : 31)) ||
      (taps(1) == 16 && taps(2) == 16 && !is_first)) {
    return {};
  }
  return too_large(kernel, is_first ? "up to 29 high and 13 wide" : "up to 31 high and 15 wide");
}

Refusal Judge::form() const {
  if (op_.type == "slice_update" && !updates_state(graph_, op_)) {
    return refuse(Obstacle::Form, Evidence::MeasuredOnce, true,
                  "the Neural Engine takes slice_update only between read_state and write_state");
  }
  if (op_.type == "slice_by_index" &&
      std::ranges::any_of(graph_.integers(op_, "stride"), [](int64_t step) { return step < 0; })) {
    return refuse(Obstacle::Form, Evidence::MeasuredOnce, true,
                  "the Neural Engine slices only with positive steps");
  }
  if (is_one_of(op_, {"reduce_argmax", "reduce_argmin"}) &&
      Graph::product(graph_.shape(op_, "x")) >
          kLongestArgmax * Graph::product(graph_.result_shape(op_))) {
    return refuse(
        Obstacle::Form, Evidence::MeasuredOnce, true,
        fmt::format("the Neural Engine finds an index among at most {} elements", kLongestArgmax));
  }
  if (op_.type == "pad" && chip_.generation == 13) {
    const std::vector<int64_t> pad = graph_.integers(op_, "pad");
    const bool pads_channels =
        pad.size() > 4 && std::any_of(pad.begin(), pad.end() - 4, [](int64_t n) { return n != 0; });
    if (pads_channels || graph_.text(op_, "mode") == "reflect") {
      return refuse(Obstacle::Form, Evidence::MeasuredOnce, true,
                    fmt::format("the Neural Engine of the {} neither reflects nor pads channels",
                                chip_.title));
    }
  }
  return {};
}

}  // namespace

Support support_of(const Graph& graph, const Op& op, const Target& target) {
  return Judge(graph, op, target).verdict();
}

int64_t extent_limit(const Chip& chip, int rank, int axis) {
  // The last two axes are height and width; at rank 5 the one before them is depth.
  const int back = rank - (axis < 0 ? axis + rank : axis);
  const bool is_depth = rank == 5 && back == 3;
  const bool is_spatial = back <= 2;
  return is_depth || (is_spatial && chip.generation < 16) ? kShortAxis : kLongAxis;
}

int64_t channel_limit(const Chip& /*chip*/) {
  return kLongAxis;
}

int64_t contraction_limit(const Chip& chip) {
  // One row of fp16 weights has to fit in 64 KiB of kernel memory.
  return chip.generation < 16 ? kShortAxis : 32768;
}

}  // namespace aneroid
