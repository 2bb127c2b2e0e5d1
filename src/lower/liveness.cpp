#include "lower/liveness.h"

#include <algorithm>
#include <set>

#include "lower/aten_ops.h"

namespace aneroid::lower {
namespace {

void add_names(const torch::Argument& argument, std::set<std::string>& names) {
  if (argument.kind == torch::Argument::Kind::Name) {
    names.insert(argument.text);
  }
  std::ranges::for_each(argument.items, [&](const auto& item) { add_names(item, names); });
}

}  // namespace

bool may_write(const torch::Node& node) {
  const AtenTarget target = find_aten_op(node.op);
  if (target.op == nullptr && !node.op.starts_with("python::") &&
      (node.op.ends_with('_') || !node.op.starts_with("aten::"))) {
    return true;
  }
  return target.is_in_place || std::ranges::any_of(node.inputs, [&](const auto& input) {
           // ATen gives these names to the other arguments that it writes to.
           const auto& [name, given] = input;
           return given.kind == torch::Argument::Kind::Name &&
                  (name.starts_with("running_") || name == "noise" || name == "out" ||
                   (target.op != nullptr && !takes(*target.op, name)));
         });
}

std::vector<bool> needed_nodes(const torch::FxGraph& graph) {
  std::set<std::string> read;
  std::ranges::for_each(graph.outputs, [&](const auto& output) { add_names(output, read); });
  std::vector<bool> needed(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const torch::Node& node = graph.nodes[i];
    needed[i] = may_write(node) || std::ranges::any_of(node.outputs, [&](const auto& output) {
                  return read.contains(output.text);
                });
    for (size_t k = 0; needed[i] && k < node.inputs.size(); ++k) {
      add_names(node.inputs[k].second, read);
    }
  }
  return needed;
}

}  // namespace aneroid::lower
