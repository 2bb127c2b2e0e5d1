#pragma once

#include <optional>

#include "compiler/legalize.h"
#include "compiler/passes.h"

namespace aneroid::compiler {

/// A program that has been through every pass that comes before the choice of precision.
struct Prepared {
  lower::LoweredProgram program;
  int quantized_weights = 0;
};

/// Lowers `source`, and gives it fp16-safe forms if `is_for_fp16`, and ranks of at most 5.
Prepared prepare(const torch::ExportedProgram& source, Opset opset, bool is_for_fp16,
                 const std::optional<WeightScheme>& weights);

/// The opset of an iOS release, such as 17.
Opset opset_for(int os);

}  // namespace aneroid::compiler
