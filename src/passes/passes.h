#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/graph.h"
#include "ane/speedup.h"
#include "ane/target.h"
#include "ir/model.h"

namespace aneroid::passes {

// Rewrites that the compiler and the repairs share, each in the file of its name. Those that return
// a number say how many places they changed.

/// Folds a scale and a shift by channel, as a batch norm leaves them, into the layer before.
void fuse_channels(Function& function);

/// Raises the constants that mask a softmax from minus infinity, or near it, to a finite value.
/// Other users of those constants keep them as they are.
int soften_masks(Function& function);

/// Divides values by their largest magnitude before they are squared and summed, as in an RMSNorm.
/// `is_wanted` is given the square and the sum; null wants them all.
int rescale_squares(Function& function,
                    const std::function<bool(const Op&, const Op&)>& is_wanted = nullptr);

/// Writes `sigmoid`, `silu` and `gelu` with `tanh`, whose table on the Neural Engine is the finest,
/// and is right at 0.
int spell_activations(Function& function);

/// Computes each op of a rank above 5 on tensors whose axes have been merged. The function's own
/// inputs and outputs have their leading axes merged.
void fold_ranks(Function& function);

/// Gives a constant shape to each `reshape` whose result has at most one size that varies.
int fix_reshapes(Function& function);

/// Gives each slice from `start` to `start + n` its fixed size, and so the ops that follow it.
int size_slices(Function& function);
bool has_slice_to_size(const Function& function);

/// Moves to the start the work that only the CPU can do, where that follows no layer.
int hoist_cpu_work(Function& function, const Target& target);
bool has_work_to_hoist(const Function& function, const Target& target);
/// Moves to the end the work that only the CPU can do, where no layer follows that.
int sink_cpu_work(Function& function, const Target& target);

/// Writes a layer's results into the rows of a tensor with a mask, in place of `scatter`.
int select_writes(Function& function);

/// Multiplies rows by all experts and picks by a mask, in place of looking each row's weight up.
int spread_experts(Function& function);

/// Writes a `cumsum` that follows a layer as a product with a triangle.
int multiply_running_sums(Function& function);

/// Computes counts, indices and logic that follow a layer in fp16 or uint16, where their bounds
/// show that to be exact. The function must have no nested blocks.
int narrow_integers(Function& function, const Target& target);

/// Computes the ops with an axis past the chip's limit in pieces. Likewise.
int tile_axes(Function& function, const Target& target);

/// Computes attention in blocks whose scores stay on the chip. Likewise.
int block_attention(Function& function);

/// Keeps channels second, with convolutions for layers, where that saves transposes. Likewise.
int channels_first(Function& function);

/// Drops each `tile` that broadcasting would do, each `transpose` that moves no data, and
/// the slices of a roll.
int drop_copies(Function& function);

/// Makes whichever of the rewrites from `hoist_cpu_work` on the forecast gains by; nothing if it
/// does not.
std::optional<Speedup> keep_on_engine(Function& function, const Target& target);

/// Makes equal weights in the functions of each program one, so that they are written once.
void share_weights(Model& model);

}  // namespace aneroid::passes
