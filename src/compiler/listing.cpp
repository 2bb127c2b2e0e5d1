#include "compiler/listing.h"

#include <algorithm>

#include "formats/coreml/mil_text.h"
#include "ops/verifier.h"
#include "support/text.h"

namespace aneroid::compiler {
namespace {

std::string named_sizes(const Function& function) {
  std::map<std::string, SizeRange> ranges;
  for (const Value& value : function.values) {
    for (const NamedSize& size : value.sizes) {
      ranges[size.name] = size.range;
    }
  }
  ranges.erase("");
  return join(ranges, "", [](const auto& size) {
    const auto [lower, upper] = size.second;
    return fmt::format("// size {}: from {} to {}\n", size.first, lower,
                       upper == kUnknown ? "any" : std::to_string(upper));
  });
}

}  // namespace

void show_pass(const CompileOptions& options, std::string_view pass, const Function& function) {
  if (!options.shows_passes) {
    return;
  }
  fmt::print(stderr, "// after {}\n{}", pass,
             printable_lines(named_sizes(function) + coreml::print_mil({.functions = {function}})));
  for (const Problem& problem : verify(function)) {
    fail("after {}, `{}` is not valid: {}", pass, function.name_of(*problem.op), problem.message);
  }
}

void show_pass(const CompileOptions& options, std::string_view pass, const Model& model) {
  for (const FunctionSite& site : function_sites(model)) {
    show_pass(options, pass, function_at(model, site));
  }
}

void describe_choices(CompiledMethod& report, const Function& function,
                      const passes::PrecisionPlan& plan, const lower::LoweredProgram& legal) {
  report.wide_ops.clear();
  for (const Op& op : function.body.ops) {
    if (plan.kept_wide().contains(&op) && op.type != "identity" && op.type != "cast") {
      report.wide_ops.emplace_back(function.name_of(op), op.source);
    }
  }
  report.size_conditions.clear();
  std::ranges::transform(legal.conditions, std::back_inserter(report.size_conditions),
                         &torch::SizeCondition::text);
}

void describe_inputs(CompiledMethod& report, const lower::LoweredProgram& program,
                     bool is_package) {
  const UseDef uses(program.function);
  for (const lower::Port& port : program.inputs) {
    if (port.input >= 0 && uses.users(program.function.inputs[port.input]).empty()) {
      report.unused_inputs.push_back(port.name);
    } else if (!port.host.tensor.is_contiguous() && !is_package) {
      report.channels_last_inputs.push_back(port.name);
    }
  }
}

}  // namespace aneroid::compiler
