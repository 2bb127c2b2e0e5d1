#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

constexpr int64_t kSlowKernel = 16;
constexpr int64_t kLargeModel = 500'000'000;
constexpr size_t kManyBranches = 12;
constexpr int kLongChain = 384;

void check_kernels(Subject& subject) {
  const Ops ops = subject.eligible_ops({"conv"}, [&](const Op& op) {
    const Shape& weight = subject.graph.shape(op, "weight");
    // A strided kernel, as in a patch embedding, is turned into a smaller one over more channels.
    return weight.size() == 4 && weight[2] == kSlowKernel && weight[3] == kSlowKernel &&
           Graph::product(subject.graph.integers(op, "strides")) == 1;
  });
  if (!ops.empty()) {
    Finding& finding = subject.report(
        ops,
        fmt::format("{} has a 16x16 kernel; one such took over 200 s and 11.7 GB to compile.{}",
                    subject.name(*ops[0]), likewise(ops.size())));
    finding.severity = Severity::Warning;
    finding.effect = Effect::Failure;
    finding.remedy = "Split the kernel into smaller ones and add their results.";
  }
}

void check_long_strided(Subject& subject) {
  constexpr int64_t kLongAxis = 16384;
  const Ops ops = subject.ops({"conv"}, [&](const Op& op) {
    return is_half(subject.graph, op) &&
           Graph::from_end(subject.graph.shape(op, "x"), 1) > kLongAxis &&
           Graph::from_end(subject.graph.integers(op, "strides"), 1) > 1;
  });
  if (!ops.empty() && subject.target.allows_ane()) {
    subject
        .report(ops,
                fmt::format("{} is a strided convolution over {} samples; a model with one over "
                            "18001 is reported never to finish loading.{}",
                            subject.name(*ops[0]),
                            Graph::from_end(subject.graph.shape(*ops[0], "x"), 1),
                            likewise(ops.size())))
        .remedy = "Pass the signal in shorter pieces, or leave out the Neural Engine.";
  }
}

void check_branches(Subject& subject) {
  const Ops ops = subject.eligible_ops(kJoins, [&](const Op& op) {
    const size_t branches = std::ranges::count_if(op.arguments("values"), [&](ValueId id) {
      const Op* producer = subject.graph.uses.producer(id);
      return producer != nullptr && subject.graph.contraction(*producer) > 0;
    });
    return branches >= kManyBranches;
  });
  if (!ops.empty() && subject.target.chip->generation == 13) {
    subject
        .report(ops,
                fmt::format("{} joins {} branches; 12 or more took an M1 about 9 s to compile.{}",
                            subject.name(*ops[0]), ops[0]->arguments("values").size(),
                            likewise(ops.size())))
        .remedy = "Split into at most 8 pieces.";
  }
}

void check_chains(Subject& subject) {
  int run = 0;
  for (const OpForecast& entry : subject.forecast.ops) {
    const bool is_pointwise = entry.op->type == "conv" &&
                              Graph::product(subject.graph.shape(*entry.op, "weight"), 2) == 1;
    const bool continues =
        is_pointwise || is_one_of(*entry.op, {"add", "sub", "mul", "relu", "sigmoid", "tanh"});
    run = continues && entry.unit == Unit::Ane ? run + 1 : 0;
    if (run == kLongChain) {
      subject.report({entry.op},
                     fmt::format("{} ends a run of {} elementwise ops and 1x1 convolutions; on an "
                                 "M6 such chains took minutes or crashed the compiler.",
                                 subject.name(*entry.op), run));
      return;
    }
  }
}

void check_slow_compile(Subject& subject) {
  check_kernels(subject);
  check_long_strided(subject);
  check_branches(subject);
  if (subject.target.chip->name == "m6") {
    check_chains(subject);
  }
  if (subject.forecast.weight_bytes > kLargeModel && subject.forecast.ms_on(Unit::Ane) > 0) {
    subject.report({}, fmt::format("The program has {} of weights in {}; models of 1.3 GB took 80 "
                                   "to 560 s to load the first time.",
                                   format_bytes(subject.forecast.weight_bytes),
                                   counted(std::ssize(subject.forecast.ops), "op")));
  }
}

}  // namespace

Rule slow_compile() {
  return {
      .id = "slow-compile",
      .title = "The first load may take minutes",
      .explanation =
          "Core ML compiles for the Neural Engine on the device, at first load, and ExecuTorch "
          "gives up after five minutes. One 16x16 convolution took over 200 s and 11.7 GB, which "
          "is a warning. The rest are notes: a 1.27 GB encoder took 80 s on an M4, and a similar "
          "one 440 s on an M4 Pro; 12 or more branches that join in one op took 9 s for each such "
          "place on an M1; and on the two engines of an M6, a chain of 512 elementwise ops took "
          "179 s and one of 387 1x1 convolutions crashed the compiler. A strided convolution over "
          "18001 samples is reported to hang the load; which of its sizes matter is unknown.",
      .remedy =
          "Load once in the background before the model is needed, or cut it into smaller "
          "programs.",
      .severity = Severity::Note,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kDispatchStudy,
                  "https://github.com/argmaxinc/argmax-oss-swift/issues/309", sources::kAneGuide,
                  "https://github.com/apple/coremltools/issues/2660"},
      .check = check_slow_compile,
  };
}

}  // namespace aneroid::rules
