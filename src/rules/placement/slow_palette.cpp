#include "analysis/layers.h"
#include "ir/core_ml_facts.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

void check_slow_palette(Subject& subject) {
  const LatencyModel model(*subject.target.chip);
  double ms = 0;
  const Ops ops = subject.eligible_ops(kLayer, [&](const Op& op) {
    const int64_t group = weight_format(subject.graph, op).palette_group;
    const bool is_slow = group > 0 && group < kFastPaletteGroup;
    ms += is_slow ? model.palette_penalty_ms(subject.graph, op) : 0;
    return is_slow;
  });
  if (ops.empty()) {
    return;
  }
  const int64_t group = weight_format(subject.graph, *ops[0]).palette_group;
  Finding& finding =
      subject.report(ops, fmt::format("{} has a palette for every {}; fewer than 8 are slow.{} "
                                      "Forecast: {} more per call.",
                                      subject.name(*ops[0]), counted(group, "output channel"),
                                      likewise(ops.size()), roughly(ms)));
  finding.cost_ms = ms;
  finding.severity = is_real_cost(subject, ms) ? Severity::Warning : Severity::Note;
}

}  // namespace

Rule slow_palette() {
  return {
      .id = "slow-palette",
      .title = "Palettes cover too few channels each",
      .explanation =
          "The Neural Engine works on several output channels at once, but only with one palette. "
          "Apple's 4-bit OPT-1.3B takes 15 ms with a palette for each 8 channels or more, 17 ms "
          "for 4, 31 ms for 2 and 59 ms for 1. On an M5 Pro, one palette for each channel was 15 "
          "times slower than the same codes as int4 with a scale.",
      .remedy =
          "Use groups of at least 8 channels. Evenly spaced palettes can be stored as int4 with a "
          "scale, without loss.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources = {"https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/opt-opt1_3.md",
                  "https://github.com/cadamcat/llms-on-apple-neural-engine"},
      .check = check_slow_palette,
  };
}

}  // namespace aneroid::rules
