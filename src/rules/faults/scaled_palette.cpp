#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool scales_decoded_palette(const Graph& graph, const Op& op) {
  return producer_of(graph, op, "data", decoder_for(Compression::Palette)) != nullptr &&
         is_float(*dtype_of(graph, op, "data"));
}

void check_scaled_palette(Subject& subject) {
  const Ops ops = subject.ops({decoder_for(Compression::Blockwise)}, [&](const Op& op) {
    return scales_decoded_palette(subject.graph, op);
  });
  if (!ops.empty() && subject.target.allows_ane()) {
    subject.report(ops, fmt::format("{} scales the float result of a palette, which is reported to "
                                    "abort loading for the Neural Engine.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule scaled_palette() {
  return {
      .id = "scaled-palette",
      .title = "A scale is applied to a palette's decoded weights",
      .explanation =
          "A per-channel scale on palettised weights belongs after the layer. Applied to the "
          "weights, as `constexpr_blockwise_shift_scale` of a float `constexpr_lut_to_dense`, it "
          "is reported to abort the load on the Neural Engine under macOS 26. The CPU and GPU "
          "load it.",
      .remedy = "Fold the scale into the palettes, or multiply the layer's result by it.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/apple/coremltools/pull/2688",
                  "https://github.com/apple/coremltools/blob/HEAD/coremltools/converters/mil/mil/"
                  "passes/defs/optimize_quantization.py"},
      .check = check_scaled_palette,
  };
}

}  // namespace aneroid::rules
