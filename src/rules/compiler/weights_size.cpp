
#include "analysis/layers.h"
#include "ane/target.h"
#include "passes/boundary.h"
#include "passes/cut.h"
#include "rules/catalogue.h"
#include "rules/repair.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

constexpr int64_t kAdvisedOnPhones = 1'000'000'000;
/// Just under the smallest model reported to get no placement on a Mac.
constexpr int64_t kSafeOnMacs = 1'800'000'000;

/// All that an M1's Neural Engine can address, over the programs that are loaded.
constexpr double kAddressableBytes = 3.5 * (1 << 30);

/// The most bytes of weights that one program should have on `chip`.
int64_t advised_weight_bytes(const Chip& chip) {
  return chip.is_phone() ? kAdvisedOnPhones : kSafeOnMacs;
}

/// Said once for a model, at its first function.
void check_total(Subject& subject) {
  const FunctionSite& site = subject.site;
  const std::vector<Program>& programs = subject.model.programs;
  if (site.program != 0 || site.function != 0 || programs.size() < 2 ||
      !subject.target.allows_ane() || subject.target.chip->generation != 13) {
    return;
  }
  double bytes = 0;
  for (const Program& program : programs) {
    bytes += program.functions.empty() ? 0 : weight_bytes(program.functions[0]);
  }
  if (bytes > kAddressableBytes) {
    Finding& finding = subject.report(
        {},
        fmt::format("Its {} programs have {} of weights; the Neural Engine of an M1 holds 3.5 GiB "
                    "at once, and the rest runs on the CPU.",
                    programs.size(), format_bytes(bytes)));
    finding.effect = Effect::Slow;
    finding.evidence = Evidence::MeasuredByTwoOrMore;
    finding.remedy = "Quantise the weights per channel.";
  }
}

void check_weights_size(Subject& subject) {
  check_total(subject);
  const int64_t bytes = subject.forecast.weight_bytes;
  const Chip& chip = *subject.target.chip;
  if (!subject.target.allows_ane() || bytes <= advised_weight_bytes(chip)) {
    return;
  }
  const std::string size = fmt::format("The program has {} of weights", format_bytes(bytes));
  if (bytes > kMostWeightBytes) {
    subject.report({},
                   size + "; past 2 GiB (2.15 GB), Core ML keeps all of it off the Neural Engine.");
  } else if (chip.is_phone()) {
    subject.report({}, size + "; Apple advises at most 1 GB for the Neural Engine of an iPhone.")
        .evidence = Evidence::AppleDocumented;
  } else {
    subject.report({}, size + "; models of 1.88 GB got no Neural Engine placement and no error.");
  }
}

std::string apply_cut_program(const RepairContext& context) {
  const bool as_pipeline = context.model.format != "pte";
  require(context.site().stages.empty() &&
              (as_pipeline || Boundary(context.model, context.site()).is_movable()),
          "it is a stage of a pipeline, or its calls do not match it");
  const auto limit = static_cast<double>(advised_weight_bytes(*context.target.chip));
  const int count = cut_into_pieces(context.model, context.site().program, limit, as_pipeline);
  return fmt::format("cut the program into {} pieces{}", count,
                     as_pipeline ? ", as a pipeline" : "");
}

}  // namespace

Rule weights_size() {
  return {
      .id = "weights-size",
      .title = "A program's weights are too large for the Neural Engine",
      .explanation =
          "Core ML keeps a program with more than 2 GiB of weights off the Neural Engine. Apple "
          "advises at most 1 GB on iPhone and iPad. Between the two, reports differ: pieces of "
          "1.4 GB load on an iPhone 17 Pro, while models of 1.88 and 1.94 GB got no placement and "
          "no error. On the A14 and M1, all loaded programs together have to fit in 3.5 GiB.",
      .remedy =
          "Cut the model into programs of under 1 GB, which costs little at run time, or quantise "
          "the weights per channel.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources =
          {"https://github.com/apple/coremltools/pull/2593",
           "https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/mlmodel-utilities.md",
           sources::kCoreMlLlm, sources::kAneGuide},
      .check = check_weights_size,
      .repairs = {{.stage = Repair::Stage::Cut, .apply = apply_cut_program}},
  };
}

}  // namespace aneroid::rules
