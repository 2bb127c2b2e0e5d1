#include "tasks/core_ai_report.h"

#include <algorithm>

#include "support/text.h"
#include "tasks/interface.h"

namespace aneroid {
namespace {

/// The rules about the engine's own limits and arithmetic, which hold whatever drives it.
bool is_about_engine(const Finding& finding) {
  static const std::vector<std::string_view> ids = split(
      "block-scales dilated-width extent-limit fp32-ops infinite-mask int32-overflow kernel-size "
      "log-of-softmax logsumexp-overflow nan-test slice-saturation softplus-overflow "
      "square-overflow stream-overflow",
      ' ');
  return std::ranges::count(ids, finding.rule->id) > 0;
}

/// A copy that is described as taking and giving no buffers, but as having them as states.
Model with_states(Model package, const std::vector<KeptBuffer>& buffers) {
  for (const KeptBuffer& buffer : buffers) {
    Signature& signature = package.programs.at(0).function(buffer.function).signature;
    const Feature* passed = buffer.output.empty() ? find_feature(signature.inputs, buffer.input)
                                                  : find_feature(signature.outputs, buffer.output);
    if (passed != nullptr) {
      signature.states.push_back(
          describe(buffer.name, {passed->dtype, passed->shape, Type::Kind::State}));
    }
    std::erase_if(signature.inputs, [&](const Feature& own) { return own.name == buffer.input; });
    std::erase_if(signature.outputs, [&](const Feature& own) { return own.name == buffer.output; });
  }
  return package;
}

}  // namespace

void speak_of_core_ai(CompileReport& report, const Model& package,
                      const std::vector<KeptBuffer>& buffers) {
  CheckReport& check = report.check;
  std::erase_if(check.findings, std::not_fn(is_about_engine));
  for (Finding& finding : check.findings) {
    finding.message = finding.message.substr(0, finding.message.find(" Forecast:"));
    finding.cost_ms = {};
    finding.repair = {};
  }
  check = {.path = check.path,
           .format = "aimodel",
           .chip = check.chip,
           .findings = check.findings,
           .needs = {.os = kFirstCoreAiOs}};
  report.interface = calling_convention(with_states(package, buffers));
  report.speedups.clear();
  report.alternative_ms.clear();
}

}  // namespace aneroid
