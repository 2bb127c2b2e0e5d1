#include "lower/graph.h"

#include <algorithm>

#include "lower/higher_order.h"
#include "lower/liveness.h"
#include "support/interruption.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

using Kind = torch::Argument::Kind;

/// The argument of `node` whose memory result `index` may share, or null.
const torch::Argument* viewed_argument(const torch::Node& node, const AtenTarget& target,
                                       const AtenCall& call, size_t index) {
  const AtenOp& op = *target.op;
  if (node.inputs.empty() || target.is_copy || call.flag("copy") ||
      (op.is_view != nullptr && !op.is_view(call))) {
    return nullptr;
  }
  for (const auto& [name, given] : node.inputs) {
    if (op.aliasing == Aliasing::ViewsListed && name == "tensors" && index < given.items.size()) {
      return &given.items[index];
    }
  }
  return node.inputs[0].second.kind == Kind::Name ? &node.inputs[0].second : nullptr;
}

class GraphLowering {
 public:
  GraphLowering(Builder& builder, const torch::FxGraph& graph, LoweringLog& log)
      : builder_(builder), graph_(graph), log_(log) {}

  std::vector<Bound> run(const std::vector<Bound>& inputs) {
    require(inputs.size() == graph_.inputs.size(), "a graph of {} inputs is given {}",
            graph_.inputs.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      bind(graph_.inputs[i], inputs[i]);
      is_in_bfloat16_ = is_in_bfloat16_ || inputs[i].arg.dtype == DType::BF16;
    }
    const std::vector<bool> needed = needed_nodes(graph_);
    for (const torch::Node& node : graph_.nodes) {
      Interruptible::poll();
      if (!needed[&node - graph_.nodes.data()]) {
        continue;
      }
      builder_.set_origin(
          {node.outputs.empty() ? "" : node.outputs[0].text, -1, node.source, node.module});
      try {
        finish(node, node.op.starts_with("higher_order::") ? lower_wrapper(node) : lower_op(node));
      } catch (const Error& error) {
        give_up(node, error.what());
      }
    }
    std::vector<Bound> outputs;
    std::ranges::transform(graph_.outputs, std::back_inserter(outputs),
                           [&](const auto& output) { return resolved(output); });
    return outputs;
  }

 private:
  void bind(const torch::Argument& name, Bound value) {
    if (name.kind == Kind::Name) {
      names_.insert_or_assign(name.text, std::move(value));
    }
  }

  const torch::ValueInfo& info(const torch::Argument& name) const {
    require(name.kind == Kind::Name && graph_.values.contains(name.text),
            "the type of `{}` is not recorded", name.text);
    return graph_.values.at(name.text);
  }

  Bound resolved(const torch::Argument& given) const {
    switch (given.kind) {
      case Kind::Name:
        require(names_.contains(given.text), "`{}` is used before it is made", given.text);
        return names_.at(given.text);
      case Kind::Int:
        return {Arg::of_int(given.integer)};
      case Kind::Bool:
        return {Arg::of_bool(given.integer != 0)};
      case Kind::Real:
        return {Arg::of_real(given.real)};
      case Kind::Text:
        return {Arg::of_text(given.text)};
      case Kind::Complex:
        fail("it takes no complex number there");
      case Kind::List: {
        std::vector<Arg> items;
        std::ranges::transform(given.items, std::back_inserter(items),
                               [&](const auto& item) { return resolved(item).current(); });
        return {Arg::of_list(std::move(items))};
      }
      default:
        return {};
    }
  }

  std::vector<Bound> lower_wrapper(const torch::Node& node) {
    WrapperCall call{builder_, log_, node.op};
    for (const auto& [name, given] : node.inputs) {
      if (given.kind == Kind::Graph) {
        call.graphs.push_back(given.graph.get());
        call.first_operand = call.operands.size();
        continue;
      }
      std::vector<Bound>& group = call.operands.emplace_back();
      for (const torch::Argument& item :
           given.kind == Kind::List ? given.items : std::vector{given}) {
        group.push_back(resolved(item));
      }
    }
    return lower_higher_order(call);
  }

  AtenCall call_of(const torch::Node& node) const {
    AtenCall call(builder_);
    call.rounds_to_bfloat16 = !is_in_bfloat16_;
    for (const auto& [name, given] : node.inputs) {
      if (name != "out") {
        call.arguments.emplace_back(name, resolved(given).current());
      }
    }
    for (const torch::Argument& output : node.outputs) {
      require(output.kind != Kind::Name || !info(output).has_foreign_dtype,
              "its result has a dtype that Core ML lacks");
      call.results.push_back(output.kind == Kind::Name ? info(output).type : Type{.ranked = false});
    }
    return call;
  }

  std::vector<Bound> lower_op(const torch::Node& node) {
    const AtenTarget target = find_aten_op(node.op);
    require(target.op != nullptr, "Aneroid has no lowering for it");
    AtenCall call = call_of(node);
    call.is_in_place = target.is_in_place;
    if (node.op.starts_with("aten::as_strided") && !node.inputs.empty()) {
      const torch::ValueInfo& base = info(node.inputs[0].second);
      require(is_row_major(base) && base.storage_offset == 0,
              "its argument must be contiguous, and not part of a larger tensor");
    }
    const Vars values = lower_call(*target.op, call);
    const auto out =
        std::ranges::find(node.inputs, "out", [](const auto& input) { return input.first; });
    if (target.is_in_place || out != node.inputs.end()) {
      require(!node.inputs.empty(), "it has no arguments");
      const Bound written = resolved(target.is_in_place ? node.inputs[0].second : out->second);
      require(written.alias && !values.empty(), "what it writes to is not a tensor");
      require(target.is_in_place || written.alias->read().shape() == values[0].shape(),
              "`out` must have the result's shape");
      written.alias->write(values[0]);
      return {written};
    }
    std::vector<Bound> results;
    for (size_t i = 0; i < values.size() && node.outputs[i].kind == Kind::Name; ++i) {
      const torch::ValueInfo& result = info(node.outputs[i]);
      results.push_back(result.is_tensor ? Bound::tensor(values[i], result.type.dtype)
                                         : Bound{Arg::of_scalar(values[i])});
      builder_.name_sizes(values[i], log_.sizes.of(result));
      const torch::Argument* viewed = viewed_argument(node, target, call, i);
      const std::shared_ptr<Alias> base = viewed != nullptr ? resolved(*viewed).alias : nullptr;
      if (base && result.is_tensor && gives_view(target.op->aliasing, info(*viewed), result)) {
        results.back().alias = std::make_shared<Alias>(values[i], base, *target.op, call, i);
      }
    }
    return results;
  }

  void finish(const torch::Node& node, const std::vector<Bound>& results) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const torch::Argument& name = node.outputs[i];
      bind(name, i < results.size() ? results[i]
                                    : Bound{.absence = fmt::format(
                                                "result {} of {} is not supported", i, node.op)});
      if (i < results.size() && results[i].alias) {
        log_.nodes.emplace_back(name.text, results[i].alias->read().id());
      }
    }
  }

  void give_up(const torch::Node& node, std::string_view cause) {
    const std::string place =
        node.source ? fmt::format(" at {}:{}", node.source->file, node.source->line) : "";
    const std::string line = printable(fmt::format("{}{}: {}", node.op, place, cause));
    if (std::ranges::count(log_.failures, line) == 0) {
      log_.failures.push_back(line);
    }
    for (const torch::Argument& output : node.outputs) {
      if (graph_.values.contains(output.text) && output.kind == Kind::Name) {
        const torch::ValueInfo& result = info(output);
        const Var placeholder =
            builder_.input(output.text, {computing_dtype(result.type.dtype), result.type.shape});
        bind(output, result.is_tensor ? Bound::tensor(placeholder, result.type.dtype)
                                      : Bound{Arg::of_scalar(placeholder)});
      }
    }
  }

  Builder& builder_;
  const torch::FxGraph& graph_;
  LoweringLog& log_;
  std::map<std::string, Bound> names_;
  bool is_in_bfloat16_ = false;
};

}  // namespace

Arg Bound::current() const {
  require(absence.empty(), "{}", absence);
  return alias ? Arg::of_tensor(alias->read(), arg.dtype) : arg;
}

std::vector<Bound> lower_graph(Builder& builder, const torch::FxGraph& graph,
                               const std::vector<Bound>& inputs, LoweringLog& log) {
  return GraphLowering(builder, graph, log).run(inputs);
}

}  // namespace aneroid::lower
