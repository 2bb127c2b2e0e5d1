#include "rules/state/stacked_cache.h"

#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid {
namespace {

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
  if (!is_one_of(op, {"slice_by_index", "slice_by_size"}) || begin.empty() ||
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

void check(Subject& subject) {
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

}  // namespace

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

Rule rules::stacked_cache() {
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
      .check = check,
  };
}

}  // namespace aneroid
