#include "rules/harness.h"

#include "ops/verifier.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// Whatever the verifier objects to, unless `rule` is about that.
std::string invalidity(std::string_view rule, const Model& model) {
  const bool is_about_validity =
      contains("wrong-type bad-arguments op-too-new unknown-op rank-limit", rule);
  const std::vector<Problem> problems = verify(model.programs[0].function());
  return is_about_validity || problems.empty() ? ""
                                               : problems[0].op->type + ": " + problems[0].message;
}

testing::AssertionResult judge(std::string_view rule, const Model& model,
                               const std::vector<Finding>& found, bool is_right) {
  if (const std::string problem = invalidity(rule, model); !problem.empty()) {
    return testing::AssertionFailure() << "the program is invalid: " << problem;
  }
  return testing::AssertionResult(is_right)
         << "found: " << join(found, " | ", [](const Finding& one) { return one.message; });
}

}  // namespace

std::vector<Finding> findings(std::string_view rule, const Model& model,
                              const TargetOptions& options) {
  std::vector<Finding> found = diagnose(model, options).findings;
  const Rule* wanted = &rule_named(rule);
  std::erase_if(found, [&](const Finding& finding) { return finding.rule != wanted; });
  return found;
}

testing::AssertionResult finds(std::string_view rule, const Model& model, std::string_view words,
                               const TargetOptions& options) {
  const std::vector<Finding> found = findings(rule, model, options);
  return judge(rule, model, found, found.size() == 1 && contains(found[0].message, words));
}

testing::AssertionResult spares(std::string_view rule, const Model& model,
                                const TargetOptions& options) {
  const std::vector<Finding> found = findings(rule, model, options);
  return judge(rule, model, found, found.empty());
}

Model hosted(Model model, const std::vector<Type>& inputs, const std::vector<Type>& outputs,
             const std::string& method) {
  const Function& function = model.programs[0].function();
  Binding binding;
  for (const ValueId id : function.inputs) {
    if (function[id].type.is_tensor()) {
      binding.inputs.push_back(function[id].name);
    }
  }
  for (const ValueId id : function.body.outputs) {
    binding.outputs.push_back(function[id].name);
  }
  Host& host = model.host ? *model.host : model.host.emplace();
  host.payloads = {{.bindings = {{"", binding}}}};
  Method& added = host.methods.emplace_back(Method{.name = method});
  added.delegates = {{.backend = "CoreMLBackend", .program = 0}};
  added.instructions = {{.kind = Instruction::Kind::Delegate}};
  for (const auto* types : {&inputs, &outputs}) {
    for (const Type& type : *types) {
      added.instructions[0].arguments.push_back(static_cast<int>(added.values.size()));
      added.values.push_back(
          {.kind = HostValue::Kind::Tensor,
           .tensor = {.scalar_type = scalar_type_of(type.dtype), .shape = type.shape}});
    }
  }
  return model;
}

}  // namespace aneroid
