#pragma once

#include <gmock/gmock.h>

#include "ane/sketch.h"
#include "rules/diagnose.h"

namespace aneroid {

/// The findings of one rule, which must exist.
std::vector<Finding> findings(std::string_view rule, const Model& model,
                              const TargetOptions& options = {});

/// Whether `rule` has one finding, whose message contains `words`, in an otherwise valid program.
testing::AssertionResult finds(std::string_view rule, const Model& model, std::string_view words,
                               const TargetOptions& options = {});

/// Whether `rule` has no finding in a valid program.
testing::AssertionResult spares(std::string_view rule, const Model& model,
                                const TargetOptions& options = {});

/// Adds a method that calls the model's first program with tensors of these types.
Model hosted(Model model, const std::vector<Type>& inputs, const std::vector<Type>& outputs,
             const std::string& method = "forward");

inline TargetOptions on(std::string_view chip) {
  return {.chip = &chip_named(chip)};
}

constexpr ComputeUnits kCpuOnly = ComputeUnits::CpuOnly;

}  // namespace aneroid
