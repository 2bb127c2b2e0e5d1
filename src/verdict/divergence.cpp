#include "verdict/divergence.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "lower/exported.h"
#include "verdict/trace_index.h"

namespace aneroid {
namespace {

using Entry = Trace::Entry;

/// What a user would call each value of the reference that they know: for a PyTorch program its
/// nodes, inputs and buffers, and not the ops that those were lowered to.
class Landmarks {
 public:
  explicit Landmarks(const Model& reference) : is_source_(reference.source != nullptr) {
    if (!is_source_) {
      return;
    }
    add_ops(reference.source->graph);
    const lower::LoweredProgram lowered = lower::lower_program(*reference.source);
    for (const auto& [what, ports] :
         {std::pair{"input", &lowered.inputs}, {"buffer", &lowered.buffers}}) {
      for (const lower::Port& port : *ports) {
        if (port.input >= 0) {
          known_[lowered.function.inputs[port.input]] = {what, port.name};
        }
      }
    }
    for (const auto& [name, id] : lowered.nodes) {
      known_.try_emplace(id,
                         Divergence{"node", name, nodes_.at(name)->op, nodes_.at(name)->source});
    }
  }

  std::optional<Divergence> at(const Entry& entry) const {
    if (is_source_) {
      return entry.function != nullptr && known_.contains(entry.id)
                 ? std::optional(known_.at(entry.id))
                 : std::nullopt;
    }
    return entry.op != nullptr ? Divergence{"op", entry.name, entry.op->type, entry.op->source}
                               : Divergence{entry.function != nullptr ? "input" : "op", entry.name};
  }

 private:
  void add_ops(const torch::FxGraph& graph) {
    for (const torch::Node& node : graph.nodes) {
      std::ranges::for_each(
          node.outputs, [&](const torch::Argument& output) { nodes_.emplace(output.text, &node); });
      for (const auto& [name, input] : node.inputs) {
        if (input.graph) {
          add_ops(*input.graph);
        }
      }
    }
  }

  bool is_source_;
  std::map<std::string, const torch::Node*> nodes_;
  std::map<ValueId, Divergence> known_;
};

/// The landmarks without a match that lead to the wrong output through others like them, in order.
std::vector<const Entry*> suspects(const Trace& model, const Trace& expected, const Entry& output,
                                   const Landmarks& landmarks, double tolerance) {
  TraceIndex given(model, tolerance);
  std::set<std::pair<const Function*, ValueId>> wanted;
  std::vector<const Entry*> found;
  for (auto& entry : std::views::reverse(expected.entries)) {
    const bool is_output = wanted.empty() && entry.op != nullptr && entry.agrees_with(output, 1e-3);
    if (!is_output && !wanted.contains({entry.function, entry.id})) {
      continue;
    }
    if (landmarks.at(entry)) {
      // The output is known to be wrong, even if the sample misses where.
      if (!found.empty() && given.reproduces(entry)) {
        continue;
      }
      found.push_back(&entry);
    }
    if (entry.op != nullptr) {
      for_each_operand(*entry.op, [&](ValueId id) { wanted.emplace(entry.function, id); });
    }
  }
  std::ranges::reverse(found);
  return found;
}

/// The model's first value of the same size that nothing in the reference matches.
const Entry* counterpart_of(const Entry& suspect, const Trace& model, TraceIndex& expected) {
  const auto found = std::ranges::find_if(model.entries, [&](const Entry& entry) {
    return entry.count == suspect.count && !expected.explains(entry);
  });
  return found == model.entries.end() ? nullptr : &*found;
}

template <typename Test>
const Entry* first_where(const Trace& rounded, const Trace& exact, Test differs) {
  for (size_t i = 0; i < std::min(rounded.entries.size(), exact.entries.size()); ++i) {
    if (rounded.entries[i].count != exact.entries[i].count ||
        differs(rounded.entries[i], exact.entries[i])) {
      return &rounded.entries[i];
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Divergence> find_divergence(const Trace& model, const Model& reference,
                                          const Trace& expected, const Tensor& wrong_output,
                                          double tolerance) {
  const Landmarks landmarks(reference);
  const std::vector<const Entry*> candidates =
      suspects(model, expected, sample_of(wrong_output), landmarks, tolerance);
  if (candidates.empty()) {
    return std::nullopt;
  }
  TraceIndex right(expected, tolerance);
  std::set<int64_t> sizes_tried;
  // A node that was fused away has no match either, but then nothing wrong stands in its place.
  for (const Entry* suspect : candidates) {
    if (!sizes_tried.insert(suspect->count).second) {
      continue;
    }
    if (const Entry* counterpart = counterpart_of(*suspect, model, right)) {
      Divergence divergence = landmarks.at(*suspect).value();
      divergence.counterpart = counterpart;
      divergence.error = counterpart->error_from(*suspect);
      return divergence;
    }
  }
  return landmarks.at(*candidates[0]);
}

const Entry* first_overflow(const Trace& rounded, const Trace& exact) {
  return first_where(rounded, exact, [](const Entry& a, const Entry& b) {
    return !std::ranges::equal(a.sample, b.sample, [](double x, double y) {
      return std::isfinite(x) || !std::isfinite(y);
    });
  });
}

const Entry* first_drift(const Trace& rounded, const Trace& exact, double tolerance) {
  return first_where(rounded, exact,
                     [&](const Entry& a, const Entry& b) { return !a.agrees_with(b, tolerance); });
}

}  // namespace aneroid
