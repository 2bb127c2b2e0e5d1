#include "ops/verifier.h"

#include <algorithm>

#include "support/text.h"

namespace aneroid {
namespace {

using Kind = Problem::Kind;

const OpDef& definition_of(const Op& op) {
  const OpDef* def = find_op(op.type);
  require(def != nullptr, "Aneroid does not know the op `{}`", op.type);
  return *def;
}

const Parameter* find_parameter(const OpDef& def, std::string_view name) {
  const std::vector<Parameter>& parameters = parameters_of(def);
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

void check_parameters(const OpDef& def, const OpCall& call) {
  for (const Argument& argument : call.op.inputs) {
    require(find_parameter(def, argument.name) != nullptr, "there is no parameter `{}`",
            argument.name);
    require(std::ranges::count(call.op.inputs, argument.name, &Argument::name) == 1,
            "the parameter `{}` is given twice", argument.name);
  }
  for (const Parameter& parameter : parameters_of(def)) {
    const int count = call.count(parameter.name);
    require(count > 0 || parameter.is_optional, "the parameter `{}` is missing", parameter.name);
    require(count <= 1 || parameter.is_variadic, "`{}` takes one value, but has {}", parameter.name,
            count);
  }
}

Types types_of(const Function& function, const std::vector<ValueId>& values) {
  Types types;
  for (const ValueId id : values) {
    types.push_back(function[id].type);
  }
  return types;
}

/// What both lists of types allow. Sizes may differ between branches and between iterations.
Types common_types(Types a, const Types& b, std::string_view what) {
  require(a.size() == b.size(), "{} have {} and {} values", what, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].kind != b[i].kind || a[i].dtype != b[i].dtype) {
      fail("{} differ: {} and {}", what, to_string(a[i]), to_string(b[i]));
    }
    if (!b[i].ranked || a[i].rank() != b[i].rank()) {
      a[i].ranked = false;
      a[i].shape.clear();
    }
    for (int axis = 0; axis < a[i].rank(); ++axis) {
      a[i].shape[axis] = a[i].shape[axis] == b[i].shape[axis] ? a[i].shape[axis] : kUnknown;
    }
  }
  return a;
}

/// The results of `cond` or `while_loop`, which come from their blocks.
Types infer_from_blocks(const Function& function, const Op& op) {
  require(op.blocks.size() == 2, "it needs two blocks, but has {}", op.blocks.size());
  const Types first = types_of(function, op.blocks[0].outputs);
  const Types second = types_of(function, op.blocks[1].outputs);
  if (op.type == "cond") {
    require(op.blocks[0].inputs.empty() && op.blocks[1].inputs.empty(), "a branch has inputs");
    return common_types(first, second, "the branches' results");
  }
  require(first.size() == 1 && first[0].is_tensor() && first[0].dtype == DType::Bool,
          "the condition must give one bool");
  const Types initial = types_of(function, op.arguments("loop_vars"));
  for (const Block& block : op.blocks) {
    common_types(initial, types_of(function, block.inputs), "`loop_vars` and a block's inputs");
  }
  return common_types(initial, second, "`loop_vars` and the body's results");
}

Types infer_checked(const Function& function, const OpDef& def, const OpCall& call) {
  check_parameters(def, call);
  if (def.name == "cond" || def.name == "while_loop") {
    infer(def, call);
    return infer_from_blocks(function, call.op);
  }
  require(call.op.blocks.empty(), "it takes no blocks");
  return infer(def, call);
}

std::string release_of(Opset opset) {
  return fmt::format("iOS {}", static_cast<int>(opset));
}

/// Why the function's opset is too old for `op`; empty if it is not.
std::string age_problem(const OpDef& def, const Op& op, Opset opset) {
  if (def.since > opset) {
    return fmt::format("`{}` needs {}, but the program is for {}", def.name, release_of(def.since),
                       release_of(opset));
  }
  for (const Argument& argument : op.inputs) {
    const Parameter* parameter = find_parameter(def, argument.name);
    if (parameter != nullptr && parameter->since > opset) {
      return fmt::format("the parameter `{}` needs {}, but the program is for {}", argument.name,
                         release_of(parameter->since), release_of(opset));
    }
  }
  return {};
}

/// How the declared results differ from the inferred ones; empty if they do not.
std::string type_problem(const Function& function, const Op& op, const Types& inferred) {
  if (inferred.size() != op.outputs.size()) {
    return fmt::format("it gives {}, but declares {}", counted(inferred.size(), "result"),
                       op.outputs.size());
  }
  for (size_t i = 0; i < inferred.size(); ++i) {
    const Value& declared = function[op.outputs[i]];
    if (declared.type.kind != Type::Kind::Opaque && !compatible(declared.type, inferred[i])) {
      return fmt::format("`{}` is declared as {}, but its arguments give {}", declared.name,
                         to_string(declared.type), to_string(inferred[i]));
    }
  }
  return {};
}

/// Which values depend on an input. Like coremltools, Core ML folds all the others.
class Varying {
 public:
  explicit Varying(const Function& function) : varies_(function.values.size(), true) {
    for (size_t i = 0; i < varies_.size(); ++i) {
      varies_[i] = function.values[i].literal == nullptr;
    }
    for_each_op(function.body, [&](const Op& op) {
      bool varies = !op.blocks.empty() || op.type.starts_with("random_");
      for (const Argument& argument : op.inputs) {
        varies = varies || any_of(argument.values);
      }
      const auto x = op.type == "shape" ? op.input("x") : std::nullopt;
      varies = x ? !function[*x].type.is_static() : varies;
      for (const ValueId id : op.outputs) {
        varies_[static_cast<size_t>(id)] = varies;
      }
    });
  }

  bool any_of(const std::vector<ValueId>& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return varies_[static_cast<size_t>(id)]; });
  }

 private:
  std::vector<bool> varies_;
};

/// Which argument is computed although it must be a constant; empty if none is.
std::string constant_problem(const OpDef& def, const Op& op, Opset opset, const Varying& varying) {
  for (const Parameter& parameter : parameters_of(def)) {
    if (opset < parameter.constant_before && varying.any_of(op.arguments(parameter.name))) {
      return fmt::format("`{}` must be a constant{}, but is computed in each run", parameter.name,
                         parameter.constant_before == Opset::Future
                             ? ""
                             : " before " + release_of(parameter.constant_before));
    }
  }
  return {};
}

void verify_op(const Function& function, const Op& op, const Varying& varying,
               std::vector<Problem>& problems) {
  const auto report = [&](Kind kind, std::string message) {
    // In an opset newer than Aneroid, a known op may have changed.
    const bool can_judge = function.opset() != Opset::Future;
    if (!message.empty()) {
      problems.push_back({can_judge ? kind : Kind::UnknownOp, &op, std::move(message)});
    }
  };
  const OpDef* def = find_op(op.type);
  if (def == nullptr) {
    report(Kind::UnknownOp, fmt::format("Aneroid does not know the op `{}`", op.type));
    return;
  }
  report(Kind::TooNew, age_problem(*def, op, function.opset()));
  if (std::string problem = constant_problem(*def, op, function.opset(), varying);
      !problem.empty()) {
    return report(Kind::BadArguments, std::move(problem));
  }
  try {
    const Types inferred = infer_checked(function, *def, OpCall(function, op));
    report(Kind::WrongType, type_problem(function, op, inferred));
  } catch (const NotKnown&) {
    return;  // Only a run can check this op.
  } catch (const Error& error) {
    report(Kind::BadArguments, error.what());
  }
}

}  // namespace

std::vector<Problem> verify(const Function& function) {
  std::vector<Problem> problems;
  const Varying varying(function);
  for_each_op(function.body, [&](const Op& op) { verify_op(function, op, varying, problems); });
  return problems;
}

Types infer_types(const Function& function, const Op& op) {
  return infer_checked(function, definition_of(op), OpCall(function, op));
}

Results evaluate_constant(const Function& function, const Op& op) {
  const OpDef& def = definition_of(op);
  OpCall call(function, op);
  call.results = infer_checked(function, def, call);
  Results results = evaluate(def, call);
  for (size_t i = 0; i < results.size(); ++i) {
    if (auto* tensor = std::get_if<Tensor>(&results[i])) {
      *tensor = tensor->as(call.results[i].dtype);
    }
  }
  return results;
}

}  // namespace aneroid
