#pragma once

#include <string_view>

/// Publications that several rules rest on.
namespace aneroid::sources {

/// Core ML's plans and compile times on an M4 and an M6, op by op.
constexpr std::string_view kDispatchStudy =
    "https://github.com/751K/Apple-Neural-Engine-Microarchitecture-Study-M6";
constexpr std::string_view kAneGuide = "https://github.com/sbryngelson/ane-guide";
constexpr std::string_view kAneForge = "https://github.com/sbryngelson/ANEForge";
/// Apple's rules for authoring models. They were written for Core AI, which has the same engine.
constexpr std::string_view kAppleRules =
    "https://github.com/apple/coreai-models/blob/HEAD/skills/skills/model-authoring/references/"
    "neural_engine_rules.md";
constexpr std::string_view kCoreMlLlm = "https://github.com/john-rocky/CoreML-LLM";
constexpr std::string_view kMobius = "https://github.com/FluidInference/mobius";
constexpr std::string_view kStaticLlama =
    "https://github.com/pytorch/executorch/tree/HEAD/examples/apple/coreml/llama";
/// The source of ExecuTorch's Core ML delegate.
constexpr std::string_view kDelegate =
    "https://github.com/pytorch/executorch/tree/HEAD/backends/apple/coreml/runtime/delegate";
/// Apple's definitions of MIL's ops.
constexpr std::string_view kMilOps =
    "https://github.com/apple/coremltools/tree/HEAD/coremltools/converters/mil/mil/ops/defs";

}  // namespace aneroid::sources
