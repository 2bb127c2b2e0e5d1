#pragma once

#include <cstdint>
#include <string_view>

#include "ir/function.h"

namespace aneroid {

/// What kinds of op one is. Each family's file says which of its ops have which.
using Traits = uint32_t;

/// Each result element is an input element, so it needs no rounding.
constexpr Traits kMovesData = 1 << 0;
/// Gives the elements of `x` in their order, in any shape.
constexpr Traits kReshapes = 1 << 1;
/// Gives `x` in another dtype.
constexpr Traits kCasts = 1 << 2;
/// Gives all of `x`, with its axes permuted or repeated.
constexpr Traits kRearranges = 1 << 3;
constexpr Traits kSlices = 1 << 4;
constexpr Traits kGathers = 1 << 5;
constexpr Traits kScatters = 1 << 6;
constexpr Traits kJoins = 1 << 7;
/// Each result element comes from those at its place in the broadcast arguments.
constexpr Traits kElementwise = 1 << 8;
/// Is elementwise, and jumps at whole numbers.
constexpr Traits kRounds = 1 << 9;
/// Can turn a small error in its arguments into a large one.
constexpr Traits kMagnifies = 1 << 10;
/// Its result lies within 1 of zero.
constexpr Traits kSquashes = 1 << 11;
/// Gives one value for an axis or a window.
constexpr Traits kReduces = 1 << 12;
/// Sums products, which is the work that the Neural Engine is for.
constexpr Traits kContracts = 1 << 13;
/// Contracts with one argument that may be a weight.
constexpr Traits kLayer = 1 << 14;
constexpr Traits kWritesState = 1 << 15;
constexpr Traits kReadsState = 1 << 16;
constexpr Traits kRandom = 1 << 17;
/// Decodes a whole weight from integers or indices.
constexpr Traits kQuantized = 1 << 18;

constexpr Traits kUsesState = kReadsState | kWritesState;

/// Whether the op has any of `traits`. One that Aneroid does not know has none.
bool has_trait(std::string_view type, Traits traits);
inline bool has_trait(const Op& op, Traits traits) {
  return has_trait(op.type, traits);
}

/// How a compressed weight is stored. The table in compression.cpp names the op for each.
enum class Compression : uint8_t {
  None,
  Affine,
  Blockwise,
  Cast,
  Palette,
  Sparse,
  SparseBlockwise,
  SparsePalette
};

/// What `op` decodes; None for any other op, and for null.
Compression compression_of(const Op* op);
std::string_view decoder_for(Compression compression);

}  // namespace aneroid
