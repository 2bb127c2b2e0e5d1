#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

constexpr int64_t kMostRows = 32;

/// The ops of `type` whose results are written to a state, directly or through one slice.
Ops writers(const Subject& subject, std::string_view type) {
  const Graph& graph = subject.graph;
  Ops ops;
  for (const Op* write : subject.eligible_ops({"write_state"})) {
    const Op* slice = producer_of(graph, *write, "data", "slice_by_index");
    if (const Op* op = slice != nullptr ? producer_of(graph, *slice, "x", type)
                                        : producer_of(graph, *write, "data", type)) {
      ops.push_back(op);
    }
  }
  return ops;
}

/// How long the update is on the axis where it is longest without filling the state.
int64_t updated_rows(const Graph& graph, const Op& op) {
  const Shape& state = graph.shape(op, "x");
  const Shape& update = graph.shape(op, "update");
  int64_t rows = 1;
  for (size_t back = 1; back <= update.size(); ++back) {
    const int64_t size = Graph::from_end(update, back);
    rows = size < Graph::from_end(state, back) ? std::max(rows, size) : rows;
  }
  return rows;
}

void check_state_update(Subject& subject) {
  const Graph& graph = subject.graph;
  const auto report = [&](const Ops& ops, const std::string& what) -> Finding& {
    return subject.report(
        ops, fmt::format("{} {}.{}", subject.name(*ops[0]), what, likewise(ops.size())));
  };
  if (const Ops shifts = writers(subject, "concat"); !shifts.empty()) {
    report(shifts, "shifts a state by concatenation, which failed to compile in one model");
  }
  const Ops updates = writers(subject, "slice_update");
  if (updates.empty()) {
    return;
  }
  const int64_t rows = updated_rows(graph, *updates[0]);
  const bool is_multifunction = program_at(subject.model, subject.site).functions.size() > 1;
  if (rows > 1 && is_multifunction && subject.target.chip->is_phone()) {
    Finding& finding =
        report(updates, fmt::format("writes {} rows of state in a multifunction model, which is "
                                    "reported not to compile on an iPhone",
                                    rows));
    finding.severity = Severity::Warning;
    finding.remedy = "Put each function in a package of its own.";
  } else if (rows > kMostRows) {
    report(updates,
           fmt::format("writes {} rows of state at once; 128 failed in one model, where 32 ran",
                       rows));
  } else if (!graph.is_constant(*updates[0], "begin")) {
    report(updates,
           "writes state at a computed position, which ships in some models and was refused in one "
           "on an M5 Pro");
  }
}

}  // namespace

Rule state_update() {
  return {
      .id = "state-update",
      .title = "A state is updated in a way that has failed on the Neural Engine",
      .explanation =
          "Three forms have each failed in one model and run in another: an update of more than "
          "32 rows at once, a shift by `concat`, and an update at a computed position. They are "
          "notes. A fourth is a warning on iPhones: a multifunction model that updates several "
          "rows at once did not compile on an iPhone 17 Pro, while the same function did alone. "
          "Apple's own recipe keeps cache writes out of the graph, and a clean plan does not "
          "prove that a stateful model runs.",
      .remedy = "Pass the cache as an input, return only the new rows, and store them in the app.",
      .severity = Severity::Note,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kAppleRules, "https://github.com/apple/coremltools/issues/2553",
                  "https://github.com/Anemll/Anemll/issues/27",
                  "https://github.com/FluidInference/mobius/pull/77", sources::kCoreMlLlm},
      .check = check_state_update,
  };
}

}  // namespace aneroid::rules
