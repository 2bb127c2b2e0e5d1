#pragma once

#include <optional>
#include <string>

#include "analysis/graph.h"
#include "ane/evidence.h"
#include "ane/target.h"

namespace aneroid {

/// What keeps an op off the Neural Engine.
enum class Obstacle : uint8_t {
  None,
  /// An axis, or the length that a product sums over, is too long.
  Extent,
  /// A slice's bounds are computed at run time.
  RuntimeSlice,
  /// Scales or palettes vary along the axis that is summed over.
  BlockScales,
  /// It reads or writes int32 or another integer type that the engine lacks.
  Integers,
  /// It reads or writes fp32 or another float type that the engine lacks.
  WideFloats,
  /// The engine has no such op, or not on this chip.
  OpType,
  /// A convolution's kernel or a pool's window is too large.
  KernelSize,
  /// A dilated convolution's input is too wide once padded.
  PaddedWidth,
  /// A `gather` whose indices are computed at run time.
  RuntimeIndices,
  /// A shape depends on the data.
  DynamicShape,
  /// The engine has the op, but not in this form or at this rank.
  Form,
};

/// Whether the Neural Engine can run an op, taken alone.
struct Support {
  /// Empty when nothing is on record.
  std::optional<bool> runs;
  Obstacle obstacle = Obstacle::None;
  /// Why not, or why it is not known; a clause without a full stop. Empty if it runs.
  std::string reason;
  Evidence evidence = Evidence::MeasuredOnce;
  /// The answer was recorded on another generation of chip, or outside Core ML.
  bool extrapolated = false;
};

Support support_of(const Graph& graph, const Op& op, const Target& target);

/// The longest that `axis` of a tensor of `rank` may be for any op.
int64_t extent_limit(const Chip& chip, int rank, int axis);
/// The most outputs of a `linear`, and the most channels of a convolution.
int64_t channel_limit(const Chip& chip);
/// The longest axis that a `linear` or `matmul` may sum over.
int64_t contraction_limit(const Chip& chip);

/// The engine's buffer for activations; a larger tensor goes through main memory.
constexpr double kOnChipBytes = 2 << 20;

/// Core ML keeps a program with more bytes of weights than this off the Neural Engine.
constexpr int64_t kMostWeightBytes = int64_t{1} << 31;

}  // namespace aneroid
