
#include <algorithm>
#include <map>

#include "ane/support.h"
#include "passes/boundary.h"
#include "passes/split_layer.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

/// A rank-5 input whose first axis runs over layers, which the program takes one at a time.
struct StackedCache {
  struct Layer {
    /// A constant slice, a `gather` or a `split`.
    const Op* op = nullptr;
    /// The whole layer: of rank 4, or of rank 5 with a first axis of 1.
    ValueId value{};
    int64_t index = 0;
  };

  ValueId input{};
  /// Casts of the whole stack, which lie between the input and the ops of `layers`.
  std::vector<const Op*> casts;
  /// A layer may be taken several times, or never.
  std::vector<Layer> layers;
  /// Whether the stack is also returned, or read in any other way.
  bool has_other_uses = false;
};

constexpr size_t kStackedRank = 5;

int64_t at(const std::vector<int64_t>& values, size_t index, int64_t fallback) {
  return index < values.size() ? values[index] : fallback;
}

/// The index on axis 0 at which `op` starts to read, if it is a constant slice or gather.
std::optional<int64_t> first_layer(const Graph& graph, const Op& op) {
  if (op.type == "gather") {
    const std::vector<int64_t> indices = graph.integers(op, "indices");
    const bool takes_one =
        indices.size() == 1 && graph.integer(op, "axis", 0) % int64_t{kStackedRank} == 0;
    return takes_one ? std::optional(indices[0]) : std::nullopt;
  }
  const std::vector<int64_t> begin = graph.integers(op, "begin");
  const auto is_forward = [](int64_t stride) { return stride == 1; };
  if (!has_trait(op, kSlices) || begin.empty() ||
      !std::ranges::all_of(graph.integers(op, "stride"), is_forward)) {
    return {};
  }
  return at(graph.integers(op, "begin_mask"), 0, 0) != 0 ? 0 : begin[0];
}

/// Whether `id` has the shape of one whole layer of `stack`, with or without the axis of layers.
bool is_layer(const Graph& graph, ValueId id, const Shape& stack) {
  const Shape& shape = graph.function[id].type.shape;
  const bool keeps_axis = shape.size() == stack.size() && shape[0] == 1;
  return std::equal(shape.begin() + (keeps_axis ? 1 : 0), shape.end(), stack.begin() + 1,
                    stack.end());
}

/// Adds the layers that `op` takes from the cache. Returns false if it does anything else with it.
bool add_layers(const Graph& graph, const Op& op, StackedCache& cache) {
  const Shape& stack = graph.function[cache.input].type.shape;
  if (op.outputs.empty() ||
      !std::ranges::all_of(op.outputs, [&](ValueId id) { return is_layer(graph, id, stack); })) {
    return false;
  }
  if (op.type == "split") {
    for (int64_t layer = 0; layer < std::ssize(op.outputs); ++layer) {
      cache.layers.push_back({&op, op.outputs[layer], layer});
    }
    return true;
  }
  const std::optional<int64_t> first = first_layer(graph, op);
  if (!first || *first < -stack[0] || *first >= stack[0]) {
    return false;
  }
  cache.layers.push_back({&op, op.outputs[0], *first < 0 ? *first + stack[0] : *first});
  return true;
}

StackedCache trace(const Graph& graph, ValueId input) {
  StackedCache cache{.input = input};
  std::vector<ValueId> stacks{input};
  while (!stacks.empty()) {
    const ValueId stack = stacks.back();
    stacks.pop_back();
    cache.has_other_uses |= graph.uses.is_returned(stack);
    for (const Op* user : graph.uses.users(stack)) {
      if (user->type == "cast" && !user->outputs.empty()) {
        cache.casts.push_back(user);
        stacks.push_back(user->outputs[0]);
      } else if (!add_layers(graph, *user, cache)) {
        cache.has_other_uses = true;
      }
    }
  }
  return cache;
}

std::vector<StackedCache> find_stacked_caches(const Graph& graph) {
  // Frames of a video are stacked and sliced too, but nothing attends to them.
  const bool attends = std::ranges::any_of(graph.function.body.ops, [](const Op& op) {
    return is_one_of(op, {"softmax", "scaled_dot_product_attention"});
  });
  std::vector<StackedCache> caches;
  for (const ValueId input : graph.function.inputs) {
    const Type& type = graph.function[input].type;
    if (!attends || !type.is_tensor() || type.shape.size() != kStackedRank || type.shape[0] < 2) {
      continue;
    }
    if (StackedCache cache = trace(graph, input); cache.layers.size() > 1) {
      caches.push_back(std::move(cache));
    }
  }
  return caches;
}

void check_stacked_cache(Subject& subject) {
  const std::vector<StackedCache> caches = find_stacked_caches(subject.graph);
  if (caches.empty() || !subject.target.allows_ane()) {
    return;
  }
  Ops ops;
  for (const StackedCache& cache : caches) {
    std::ranges::transform(cache.layers, std::back_inserter(ops), &StackedCache::Layer::op);
  }
  const Value& first = subject.function[caches[0].input];
  subject.report(ops, fmt::format("`{}` is {}: the caches of {} layers in one tensor, sliced "
                                  "inside the program. This form ran the Neural Engine's compiler "
                                  "out of memory for some shapes, and nobody can tell which.{}",
                                  first.name, to_string(first.type.shape), first.type.shape[0],
                                  likewise(caches.size(), "input")));
}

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
void take_layers_as_inputs(const RepairContext& context, const std::vector<StackedCache>& caches) {
  Function& function = context.edit();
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
  std::vector<Boundary::Change> changes;
  for (const auto& [stack, layers] : inputs) {
    std::vector<ValueId> fresh;
    std::ranges::transform(layers, std::back_inserter(fresh),
                           [](const auto& entry) { return entry.second; });
    const auto pass = [&layers = layers](CallEdit& call, int old) {
      std::vector<int> passed;
      std::ranges::transform(layers, std::back_inserter(passed),
                             [&](const auto& entry) { return pass_layer(call, old, entry.first); });
      return passed;
    };
    changes.push_back({Boundary::Change::Side::Input, stack, fresh, pass});
  }
  Boundary(context.model, context.site()).change(changes);
}

/// Where a layer was sliced with its axis of size 1 and then squeezed, both steps go.
void merge_reshapes(Function& function) {
  const Graph graph(function);
  rewrite(function, [&](Builder& builder, const Op& op) -> Replacement {
    const Op* earlier = has_trait(op, kReshapes)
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

std::string apply_unstack_caches(const RepairContext& context) {
  Function& function = context.edit();
  const BoundTensors bound(context.model, context.site());
  std::vector<StackedCache> caches = find_stacked_caches(Graph(function));
  std::erase_if(caches, [&](const StackedCache& cache) {
    return cache.has_other_uses || !bound.is_plain(cache.input);
  });
  if (caches.empty()) {
    return "";
  }
  take_layers_as_inputs(context, caches);
  merge_reshapes(function);
  for (const ValueId output : std::vector(function.body.outputs)) {
    if (function[output].type.rank() == 5) {
      Boundary(context.model, context.site()).unjoin_output(output);
    }
  }
  const int linears = split_linears(function, *context.target.chip);
  return fmt::format(
      "passed {} layer by layer{}", counted(std::ssize(caches), "stacked cache"),
      linears == 0 ? "" : ", and " + done_to(linears, "split linears along their outputs"));
}

}  // namespace

Rule stacked_cache() {
  return {
      .id = "stacked-cache",
      .title = "The caches of all layers are passed as one rank-5 tensor",
      .explanation =
          "Llama 3.2 1B with its KV caches stacked in this way ran the Neural Engine's compiler "
          "out of memory on an iPhone 15 Pro for 5 of 14 shapes. No rule of size or alignment "
          "explains which, so Aneroid does not forecast which shapes fail. ExecuTorch then moved "
          "to one rank-4 cache for each layer, with split linears, and recommends shapes that had "
          "failed. That the change of form is the cure is an inference; the cause inside Apple's "
          "compiler is unknown.",
      .remedy = "Pass one rank-4 cache for each layer.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::Anecdote,
      .sources = {"https://github.com/pytorch/executorch/issues/8439", sources::kStaticLlama},
      .check = check_stacked_cache,
      .repairs = {{.stage = Repair::Stage::Boundary,
                   .apply = apply_unstack_caches,
                   .moves_boundary = true}},
  };
}

}  // namespace aneroid::rules
