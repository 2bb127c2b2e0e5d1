#include "compiler/pipeline.h"

#include "repairs/fp16_safety.h"
#include "support/error.h"

namespace aneroid::compiler {

Prepared prepare(const torch::ExportedProgram& source, Opset opset, bool is_for_fp16,
                 const std::optional<WeightScheme>& weights) {
  Prepared prepared{lower::lower_program(source, opset)};
  Function& function = prepared.program.function;
  fuse_channel_arithmetic(function);
  if (is_for_fp16) {
    repairs::soften_softmax_masks(function);
    repairs::rescale_square_sums(function, [](const Op&, const Op&) { return true; });
  }
  if (weights) {
    prepared.quantized_weights = quantize_weights(function, *weights);
  }
  fold_ranks(function);
  number_ops(function);
  return prepared;
}

Opset opset_for(int os) {
  require(os >= 15, "ML Programs need iOS 15 or later");
  // Nothing that the compiler emits is newer than this.
  return static_cast<Opset>(std::min(os, static_cast<int>(Opset::Ios18)));
}

}  // namespace aneroid::compiler
