#include "rules/compiler/weights_size.h"

#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr int64_t kAdvisedOnPhones = 1'000'000'000;
/// Just under the smallest model reported to get no placement on a Mac.
constexpr int64_t kSafeOnMacs = 1'800'000'000;

void check(Subject& subject) {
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

}  // namespace

int64_t advised_weight_bytes(const Chip& chip) {
  return chip.is_phone() ? kAdvisedOnPhones : kSafeOnMacs;
}

Rule rules::weights_size() {
  return {
      .id = "weights-size",
      .title = "A program's weights are too large for the Neural Engine",
      .explanation =
          "Core ML keeps a program with more than 2 GiB of weights off the Neural Engine. Apple "
          "advises at most 1 GB on iPhone and iPad. Between the two, reports differ: pieces of "
          "1.4 GB load on an iPhone 17 Pro, while models of 1.88 and 1.94 GB got no placement and "
          "no error.",
      .remedy =
          "Cut the model into programs of under 1 GB, which costs little at run time, or quantise "
          "the weights per channel.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources =
          {"https://github.com/apple/coremltools/pull/2593",
           "https://github.com/apple/coremltools/blob/HEAD/docs-guides/source/mlmodel-utilities.md",
           sources::kCoreMlLlm},
      .check = check,
  };
}

}  // namespace aneroid
