#include "tasks/inspect.h"

#include <algorithm>
#include <array>
#include <set>

#include "formats/coreml/about.h"
#include "formats/coreml/mil_text.h"
#include "host/runner.h"
#include "ir/feature_index.h"
#include "support/error.h"
#include "support/text.h"
#include "tasks/open.h"

namespace aneroid {
namespace {

std::string kind_for_app(const Feature& feature, const Signature& signature) {
  constexpr auto kImages = std::to_array<const char*>({"", "grey", "fp16 grey", "RGB", "BGR"});
  if (feature.kind == Feature::Kind::Image) {
    return fmt::format("{} image", kImages.at(static_cast<size_t>(feature.color)));
  }
  if (feature.name == signature.predicted_label) {
    return "the likeliest label";
  }
  return feature.name == signature.predicted_probabilities ? "each label's probability" : "";
}

std::vector<std::string> labels_of(const Function& function) {
  std::vector<std::string> labels;
  const auto op = std::ranges::find(function.body.ops, "classify", &Op::type);
  const auto classes = op != function.body.ops.end() ? op->input("classes") : std::nullopt;
  if (classes && function[*classes].literal) {
    for (const Literal& label : function[*classes].literal->items) {
      const Tensor& key = label.tensor;
      labels.push_back(key.dtype() == DType::String ? join(key.strings()) : join(key.to_ints()));
    }
  }
  return labels;
}

PortSummary summarise_port(const Value& value, const FeatureIndex& features,
                           const Signature& signature) {
  const Feature* feature = features.find(value.name);
  if (feature == nullptr) {
    return {value.name, to_string(value.type)};
  }
  const bool is_flexible = !(feature->ranges.empty() && feature->enumerated.empty());
  return {value.name, to_string(value.type), is_flexible ? feature->allowed_shapes() : "",
          kind_for_app(*feature, signature), coreml::description_of(*feature)};
}

FunctionSummary summarise_function(const Function& function, const std::string& name) {
  FunctionSummary summary{
      .name = name, .opset = function.opset_name, .labels = labels_of(function)};
  const FeatureIndex inputs(function.signature.inputs);
  const FeatureIndex outputs(function.signature.outputs);
  for (const ValueId id : function.inputs) {
    const bool is_state = function[id].type.kind == Type::Kind::State;
    (is_state ? summary.states : summary.inputs)
        .push_back(summarise_port(function[id], inputs, function.signature));
  }
  for (const ValueId id : function.body.outputs) {
    summary.outputs.push_back(summarise_port(function[id], outputs, function.signature));
  }
  for_each_op(function.body, [&](const Op& op) { summary.ops += op.is_constant() ? 0 : 1; });
  return summary;
}

std::vector<PortSummary> summarise_ports(const Method& method, const std::vector<int>& indices,
                                         std::string_view stem) {
  std::vector<PortSummary> ports;
  for (const int index : indices) {
    const HostValue& value = method.values[index];
    const bool is_dynamic = value.tensor.dynamism != HostTensor::Dynamism::Static;
    ports.push_back({fmt::format("{}_{}", stem, ports.size()), describe(value),
                     is_dynamic ? "up to " + to_string(value.tensor.shape) : ""});
  }
  return ports;
}

MethodSummary summarise_method(const Method& method) {
  MethodSummary summary{.name = method.name,
                        .inputs = summarise_ports(method, method.inputs, "input"),
                        .outputs = summarise_ports(method, method.user_outputs(), "output")};
  for (const Instruction& instruction : method.instructions) {
    if (instruction.kind == Instruction::Kind::Kernel) {
      ++summary.kernels[instruction.kernel_name()];
    } else if (instruction.kind == Instruction::Kind::Delegate) {
      ++summary.delegates[method.delegates[instruction.target].backend];
    }
  }
  for (size_t arena = 1; arena < method.arena_sizes.size(); ++arena) {
    summary.planned_bytes += method.arena_sizes[arena];
  }
  return summary;
}

/// Counts a blob once, however many constants share it.
int64_t constant_bytes(const Function& function, std::set<BlobLocation>& counted) {
  int64_t total = 0;
  const auto add = [&](const LiteralPtr& literal) {
    if (literal && (!literal->blob || counted.insert(*literal->blob).second)) {
      total += literal->tensor.byte_size();
    }
  };
  for (const Value& value : function.values) {
    add(value.literal);
  }
  for_each_op(function.body, [&](const Op& op) {
    for (const Attribute& attribute : op.attributes) {
      add(attribute.value);
    }
  });
  return total;
}

}  // namespace

InspectReport inspect(const Model& model) {
  InspectReport report{
      .path = model.path, .format = model.format, .missing_weights = model.missing_weights()};
  for (const Program& program : model.programs) {
    report.kinds.push_back(program.kind);
    report.metadata.merge(coreml::about(program));
  }
  if (model.host) {
    for (const Method& method : model.host->methods) {
      report.methods.push_back(summarise_method(method));
    }
  }
  std::vector<std::set<BlobLocation>> counted(model.programs.size());
  for (const FunctionSite& site : function_sites(model)) {
    const Function& function = function_at(model, site);
    report.functions.push_back(summarise_function(function, site.name));
    report.constant_bytes += constant_bytes(function, counted[site.program]);
    for_each_op(function.body, [&](const Op& op) { ++report.op_counts[op.type]; });
  }
  return report;
}

std::string mil_listing(const Model& model) {
  require_program(model);
  const std::vector<FunctionSite> sites = function_sites(model);
  require(!sites.empty(), "{}: it has no Core ML program", model.path);
  const bool has_several = &program_at(model, sites.front()) != &program_at(model, sites.back());
  std::string text;
  for (const FunctionSite& site : sites) {
    if (site.function == 0) {
      text += has_several
                  ? fmt::format("// {}\n", printable(site.name.substr(0, site.name.rfind('/'))))
                  : "";
      text += with_context(model.path, [&] { return coreml::print_mil(program_at(model, site)); });
    }
  }
  return text;
}

}  // namespace aneroid
