#include <algorithm>
#include <cmath>

#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

constexpr double kRowBytes = 64;
constexpr double kWorthSaying = 4e6;

/// The size of `id` as the engine holds it, in fp16 with padded rows.
double padded_bytes(const Graph& graph, ValueId id) {
  const double width = std::max<int64_t>(Graph::from_end(graph.shape(id), 1), 1);
  return graph.elements(id) / width * std::ceil(2 * width / kRowBytes) * kRowBytes;
}

void check_narrow_io(Subject& subject) {
  const Graph& graph = subject.graph;
  std::vector<ValueId> values = subject.function.inputs;
  std::ranges::copy(subject.function.body.outputs, std::back_inserter(values));
  std::erase_if(values, [&](ValueId id) {
    return padded_bytes(graph, id) < std::max(kWorthSaying, 8 * graph.elements(id));
  });
  if (!values.empty() && subject.forecast.ms_on(Unit::Ane) > 0) {
    const ValueId id = values[0];
    subject.report(
        {}, fmt::format("`{}` is {}; with its rows padded to 64 bytes it takes {} instead of {}.{}",
                        subject.function[id].name, to_string(graph.shape(id)),
                        format_bytes(padded_bytes(graph, id)), format_bytes(2 * graph.elements(id)),
                        likewise(values.size(), "tensor")));
  }
}

}  // namespace

Rule narrow_io() {
  return {
      .id = "narrow-io",
      .title = "An input's or result's last axis is padded many times over",
      .explanation =
          "The Neural Engine pads the last axis of each input and result to 64 bytes, so a last "
          "axis of 1 takes 32 times the memory in fp16. Such results also reach the app with gaps "
          "between their rows, which code that assumes packed arrays reads as noise.",
      .remedy = "Put an axis of at least 32 elements last, and read results through their strides.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::AppleDocumented,
      .sources = {sources::kAppleRules, "https://github.com/FluidInference/FluidAudio/pull/730"},
      .check = check_narrow_io,
  };
}

}  // namespace aneroid::rules
