// Gives a language model the form that ExecuTorch's own example moved to after its compiler ran out
// of memory: a cache of rank 4 for each layer, and linears split along their outputs.
#include <algorithm>
#include <map>

#include "ane/support.h"
#include "repairs/boundary.h"
#include "repairs/split_layer.h"
#include "rules/state/stacked_cache.h"

namespace aneroid::repairs {
namespace {

// That example's figures (pytorch/executorch, examples/apple/coreml/llama).
constexpr int64_t kTargetColumns = 1024;
constexpr int64_t kMostPieces = 8;

/// A layer of a planned stack is passed where it lies; that of the caller's own memory is copied.
int pass_layer(CallEdit& call, int stack, int64_t layer) {
  const HostTensor whole = call.method.tensor(stack);
  const Shape shape(whole.shape.begin() + 1, whole.shape.end());
  if (whole.place) {
    return call.method.add_alias(stack, shape, layer * element_count(shape));
  }
  const int copy = call.method.add_tensor({whole.dtype(), shape});
  call.before.push_back(call.method.select(stack, layer, copy));
  return copy;
}

/// `caches` were found in the function as it is now.
void take_layers_as_inputs(const Patient& patient, const std::vector<StackedCache>& caches) {
  Function& function = patient.edit();
  std::map<ValueId, std::map<int64_t, ValueId>> inputs;
  std::map<ValueId, ValueId> sources;
  Builder builder(function);
  for (const StackedCache& cache : caches) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new values move the old.
    const Value stack = function[cache.input];
    for (const StackedCache::Layer& layer : cache.layers) {
      if (!inputs[cache.input].contains(layer.index)) {
        inputs[cache.input][layer.index] =
            builder
                .input(fmt::format("{}_{}", stack.name, layer.index),
                       {stack.type.dtype, {stack.type.shape.begin() + 1, stack.type.shape.end()}})
                .id();
      }
      sources[layer.value] = inputs[cache.input][layer.index];
    }
  }
  rewrite(function, [&](Builder& ops, const Op& op) -> Replacement {
    Vars values;
    for (const ValueId id : op.outputs) {
      if (sources.contains(id)) {
        values.push_back(reshape(cast(ops[sources[id]], ops[id].dtype()), sizes(ops[id])));
      }
    }
    return values.empty() ? std::nullopt : Replacement(values);
  });
  for (const auto& [stack, layers] : inputs) {
    std::vector<ValueId> fresh;
    std::ranges::transform(layers, std::back_inserter(fresh),
                           [](const auto& entry) { return entry.second; });
    Boundary(patient).replace_input(stack, fresh, [&layers = layers](CallEdit& call, int old) {
      std::vector<int> passed;
      std::ranges::transform(layers, std::back_inserter(passed),
                             [&](const auto& entry) { return pass_layer(call, old, entry.first); });
      return passed;
    });
  }
}

/// Where a layer was sliced with its axis of size 1 and then squeezed, both steps go.
void merge_reshapes(Function& function) {
  const Graph graph(function);
  rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const Op* earlier = is_one_of(op, {"squeeze", "reshape"})
                            ? graph.uses.producer(operand(builder, op, "x").id(), "reshape")
                            : nullptr;
    if (earlier == nullptr || graph.result_shape(*earlier).size() < 5 ||
        !builder[op.outputs[0]].type().is_static()) {
      return std::nullopt;
    }
    return Vars{reshape(operand(builder, *earlier, "x"), sizes(builder[op.outputs[0]]))};
  });
}

int split_linears(Function& function, const Chip& chip) {
  const Graph graph(function);
  return rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const int64_t outputs = op.type == "linear" ? Graph::from_end(graph.result_shape(op), 1) : 0;
    const int64_t count = std::min(outputs / kTargetColumns, kMostPieces);
    // One that is past the limit is left to be joined by the host.
    const Vars pieces = count > 1 && outputs <= channel_limit(chip)
                            ? split_outputs(builder, graph, op, count)
                            : Vars();
    return pieces.size() > 1 ? Replacement(Vars{concat(pieces, -1)}) : std::nullopt;
  });
}

std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  Boundary boundary(patient);
  std::vector<StackedCache> caches = find_stacked_caches(Graph(function));
  std::erase_if(caches, [&](const StackedCache& cache) {
    return cache.has_other_uses || !boundary.is_plainly_bound(cache.input);
  });
  if (caches.empty()) {
    return "";
  }
  take_layers_as_inputs(patient, caches);
  merge_reshapes(function);
  for (const ValueId output : std::vector(function.body.outputs)) {
    if (function[output].type.rank() == 5) {
      boundary.unjoin_output(output);
    }
  }
  const int linears = split_linears(function, *patient.target.chip);
  return fmt::format(
      "passed {} layer by layer{}", counted(std::ssize(caches), "stacked cache"),
      linears == 0 ? "" : ", and " + done_to(linears, "split linears along their outputs"));
}

}  // namespace

Repair unstack_caches() {
  return {.rule = "stacked-cache", .apply = apply, .moves_boundary = true};
}

}  // namespace aneroid::repairs
