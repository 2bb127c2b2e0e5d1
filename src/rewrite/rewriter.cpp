#include "rewrite/rewriter.h"

#include <algorithm>
#include <ranges>

#include "ops/registry.h"
#include "rewrite/names.h"
#include "support/error.h"

namespace aneroid {
namespace {

using Substitutes = std::unordered_map<ValueId, ValueId>;

Builder::Origin origin_of(const Function& function, const Op& op) {
  return {function.name_of(op), op.index, op.source, op.module, op.needs_fp32};
}

class Rewriter {
 public:
  Rewriter(Function& function, const std::function<Replacement(Builder&, const Op&)>& replace)
      : function_(function), builder_(function), uses_(function), replace_(replace) {}

  int run() {
    std::vector<Op> ops = rewritten(function_.body);
    if (replaced_ > 0) {
      function_.body.ops = std::move(ops);
      substitute(function_.body, substitutes_);
      remove_dead_ops(function_);
    }
    return replaced_;
  }

 private:
  std::vector<Op> rewritten(const Block& block) {
    std::vector<Op> ops;
    for (const Op& op : block.ops) {
      builder_.set_origin(origin_of(function_, op));
      const size_t old_values = function_.values.size();
      if (const Replacement values = replace_(builder_, op)) {
        std::ranges::move(adopt(op, *values, old_values), std::back_inserter(ops));
        ++replaced_;
        continue;
      }
      // Later replacements may use what was made here.
      std::ranges::move(builder_.take_ops(), std::back_inserter(ops));
      ops.push_back(op);
      for (size_t i = 0; i < op.blocks.size(); ++i) {
        ops.back().blocks[i].ops = rewritten(op.blocks[i]);
      }
    }
    return ops;
  }

  /// The new ops, with `values` in the place of the results of `op`.
  std::vector<Op> adopt(const Op& op, const Vars& values, size_t old_values) {
    ANEROID_ASSERT(values.size() == op.outputs.size());
    Substitutes heirs;
    for (size_t i = 0; i < values.size(); ++i) {
      const ValueId old = op.outputs[i];
      const bool is_new = static_cast<size_t>(values[i].id()) >= old_values &&
                          !heirs.contains(values[i].id()) &&
                          std::ranges::count(function_.inputs, values[i].id()) == 0;
      if (is_new && !(uses_.is_returned(old) && values[i].constant())) {
        heirs[values[i].id()] = old;
      } else if (uses_.is_returned(old)) {
        heirs[builder_.named_copy(values[i], "copy").id()] = old;
      } else {
        substitutes_[old] = values[i].id();
      }
    }
    std::vector<Op> ops = builder_.take_ops();
    for (Op& made : ops) {
      inherit(made, heirs);
    }
    return ops;
  }

  void inherit(Op& made, const Substitutes& heirs) {
    for (ValueId& id : made.outputs) {
      if (const auto heir = heirs.find(id); heir != heirs.end()) {
        Value& old = function_[heir->second];
        const Value& fresh = function_[id];
        old = {old.name, fresh.type, fresh.literal, "",
               old.type.shape == fresh.type.shape ? old.sizes : fresh.sizes};
        substitutes_[id] = heir->second;
        id = heir->second;
        set_op_name(made, function_.name_of(made));
      }
    }
  }

  Function& function_;
  Builder builder_;
  UseDef uses_;
  const std::function<Replacement(Builder&, const Op&)>& replace_;
  Substitutes substitutes_;
  int replaced_ = 0;
};

bool has_effect(const Op& op) {
  const auto any_has = [](const Block& block) {
    return std::ranges::any_of(block.ops, has_effect);
  };
  return has_trait(op, kWritesState) || find_op(op.type) == nullptr ||
         std::ranges::any_of(op.blocks, any_has);
}

/// Marks each `identity` that is the only use of an input: coremltools leaves no input unread.
void keep_inputs_read(const Function& function, std::vector<bool>& is_live) {
  std::vector<int> reads(function.values.size(), -1);
  for (const ValueId id : function.inputs) {
    reads[static_cast<size_t>(id)] = 0;
  }
  for (const Op& op : function.body.ops) {
    for_each_operand(op, [&](ValueId id) {
      int& count = reads[static_cast<size_t>(id)];
      count += count >= 0 ? 1 : 0;
    });
  }
  for (const Op& op : function.body.ops) {
    const auto x = op.type == "identity" && op.outputs.size() == 1 ? op.input("x") : std::nullopt;
    if (x && reads[static_cast<size_t>(*x)] == 1) {
      is_live[static_cast<size_t>(op.outputs[0])] = true;
    }
  }
}

void sweep(Block& block, std::vector<bool>& is_live) {
  const auto mark = [&](ValueId id) { is_live[static_cast<size_t>(id)] = true; };
  std::ranges::for_each(block.outputs, mark);
  std::vector<Op> kept;
  for (auto& op : std::views::reverse(block.ops)) {
    if (has_effect(op) || std::ranges::any_of(op.outputs, [&](ValueId id) {
          return is_live[static_cast<size_t>(id)];
        })) {
      for (Block& nested : op.blocks) {
        sweep(nested, is_live);
      }
      for_each_operand(op, mark);
      kept.push_back(std::move(op));
    }
  }
  std::ranges::reverse(kept);
  block.ops = std::move(kept);
}

}  // namespace

int rewrite(Function& function, const std::function<Replacement(Builder&, const Op&)>& replace) {
  return Rewriter(function, replace).run();
}

void substitute(Block& block, const Substitutes& substitutes) {
  const auto update = [&](ValueId& id) {
    for (auto found = substitutes.find(id); found != substitutes.end();
         found = substitutes.find(id)) {
      id = found->second;
    }
  };
  for (Op& op : block.ops) {
    for (Argument& argument : op.inputs) {
      std::ranges::for_each(argument.values, update);
    }
    for (Block& nested : op.blocks) {
      substitute(nested, substitutes);
    }
  }
  std::ranges::for_each(block.outputs, update);
}

void remove_dead_ops(Function& function) {
  std::vector<bool> is_live(function.values.size());
  keep_inputs_read(function, is_live);
  sweep(function.body, is_live);
}

FunctionCopy::FunctionCopy(const Function& source)
    : source_(source),
      function_{.name = source.name, .opset_name = source.opset_name},
      builder_(function_) {}

Var FunctionCopy::operator[](ValueId id) {
  if (!values_.contains(id)) {
    ANEROID_ASSERT(source_.constant(id) != nullptr);
    set(id, builder_.constant(*source_.constant(id)));
  }
  return values_.at(id);
}

void FunctionCopy::set(ValueId id, Var value) {
  values_.insert_or_assign(id, value);
  builder_.name_sizes(value, source_[id].sizes);
}

void FunctionCopy::copy_ops(const std::function<Vars(const Op&, std::vector<Given>)>& emit) {
  for (const Op& op : source_.body.ops) {
    ANEROID_ASSERT(op.blocks.empty());
    if (op.type == "const") {
      continue;
    }
    builder_.set_origin(origin_of(source_, op));
    std::vector<Given> arguments = arguments_of(builder_, op);
    for (Given& argument : arguments) {
      for (Var& value : argument.values) {
        value = (*this)[value.id()];
      }
    }
    const Vars results = emit(op, std::move(arguments));
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      builder_.refine(results.at(i), source_[op.outputs[i]].type.shape);
      set(op.outputs[i], results[i]);
    }
  }
}

Vars FunctionCopy::outputs() {
  Vars values;
  for (const ValueId id : source_.body.outputs) {
    values.push_back((*this)[id]);
  }
  return values;
}

Function FunctionCopy::finish(const Vars& outputs) {
  function_.body.ops = builder_.take_ops();
  for (const Var value : outputs) {
    function_.body.outputs.push_back(value.id());
  }
  remove_dead_ops(function_);
  number_ops(function_);
  return std::move(function_);
}

}  // namespace aneroid
