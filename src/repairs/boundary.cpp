#include "repairs/boundary.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "rules/delegate_call.h"

namespace aneroid::repairs {
namespace {

/// Puts `fresh` in the place of the item at `at`; at the end, it replaces nothing.
template <typename T>
void splice(std::vector<T>& items, int64_t at, bool replaces, const std::vector<T>& fresh) {
  items.insert(items.erase(items.begin() + at, items.begin() + at + (replaces ? 1 : 0)),
               fresh.begin(), fresh.end());
}

/// The concatenation behind an output, as the host can redo it.
struct Join {
  std::vector<ValueId> pieces;
  /// The elements of each piece for one index on the axes before the one joined.
  std::vector<int64_t> widths;
  int64_t rows = 1;
};

std::optional<Join> join_behind(const Graph& graph, ValueId output) {
  const Op* op = graph.uses.producer(output);
  while (op != nullptr &&
         is_one_of(*op, {"cast", "identity", "reshape", "expand_dims", "squeeze"}) &&
         op->input("x")) {
    const bool rounds = op->type == "cast" && !is_float(graph.function[op->outputs[0]].type.dtype);
    op = rounds ? nullptr : graph.uses.producer(*op->input("x"));
  }
  if (op == nullptr || !is_one_of(*op, {"concat", "stack"}) ||
      graph.integer(*op, "interleave", 0) != 0 ||
      !graph.function[op->outputs[0]].type.is_static()) {
    return std::nullopt;
  }
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new values move the old.
  const Shape shape = graph.result_shape(*op);
  Join join{op->arguments("values"),
            {},
            product(dims(shape), 0,
                    axis_in(graph.integer(*op, "axis", 0), static_cast<int>(shape.size())))
                .known()};
  for (const ValueId piece : join.pieces) {
    if (graph.uses.is_constant(piece) || !graph.function[piece].type.is_static() ||
        graph.shape(piece).empty() || graph.elements(piece) == 0) {
      return std::nullopt;
    }
    join.widths.push_back(element_count(graph.shape(piece)) / join.rows);
  }
  return join;
}

/// The axis of `shape` along which `join` lays its pieces, if it still has one.
std::optional<int> joined_axis(const Shape& shape, const Join& join) {
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const int64_t inner = product(dims(shape), axis + 1).known();
    const auto is_whole = [&](int64_t width) { return width % inner == 0; };
    if (product(dims(shape), 0, axis).is(join.rows) && std::ranges::all_of(join.widths, is_whole)) {
      return axis;
    }
  }
  return std::nullopt;
}

/// Where the pieces lie side by side in planned memory, Core ML writes them there directly.
std::vector<int> receive_pieces(CallEdit& call, int whole, const Join& join, int axis,
                                const std::vector<Shape>& shapes) {
  const HostTensor target = call.method.tensor(whole);
  const bool is_direct = join.rows == 1 && target.place;
  std::vector<int> pieces;
  std::vector<int> slices;
  int64_t first = 0;
  for (size_t i = 0; i < shapes.size(); first += join.widths[i++]) {
    pieces.push_back(is_direct ? call.method.add_alias(whole, shapes[i], first)
                               : call.method.add_tensor({target.dtype(), shapes[i]}));
    Shape slice = target.shape;
    slice[axis] = join.widths[i] / product(dims(slice), axis + 1).known();
    slices.push_back(is_direct || slice == shapes[i] ? pieces.back()
                                                     : call.method.add_alias(pieces.back(), slice));
  }
  if (!is_direct) {
    call.after.push_back(call.method.concatenate(slices, axis, whole));
  }
  return pieces;
}

}  // namespace

void append_ops(Builder& builder) {
  std::ranges::move(builder.take_ops(), std::back_inserter(builder.function().body.ops));
}

std::vector<ValueId> ids_of(const Vars& values) {
  std::vector<ValueId> ids;
  std::ranges::transform(values, std::back_inserter(ids), &Var::id);
  return ids;
}

bool Boundary::is_movable() const {
  const std::vector<DelegateCall> calls = delegate_calls(model_, site_);
  return !calls.empty() && std::ranges::all_of(calls, [&](const DelegateCall& call) {
    const Binding& binding = model_.host->payloads[site_.program].binding(call.method->name);
    const auto is_bound = [&](const BoundArgument& argument) {
      return argument.value && call.host(argument).is_tensor();
    };
    return call.arguments == call.names &&
           call.names == binding.inputs.size() + binding.outputs.size() &&
           std::ranges::all_of(call.inputs, is_bound) &&
           std::ranges::all_of(call.outputs, is_bound);
  });
}

std::vector<HostTensor> Boundary::host_tensors(ValueId value) const {
  std::vector<HostTensor> tensors;
  for (const DelegateCall& call : delegate_calls(model_, site_)) {
    for (const auto* arguments : {&call.inputs, &call.outputs}) {
      if (const auto found = std::ranges::find(*arguments, value, &BoundArgument::value);
          found != arguments->end()) {
        tensors.push_back(call.host(*found).tensor);
      }
    }
  }
  return tensors;
}

bool Boundary::is_plainly_bound(ValueId value) const {
  const std::vector<HostTensor> tensors = host_tensors(value);
  return tensors.size() == call_sites(model_, site_).size() &&
         std::ranges::all_of(tensors, [&](const HostTensor& tensor) {
           return tensor.is_contiguous() && tensor.dynamism == HostTensor::Dynamism::Static &&
                  tensor.shape == function_at(model_, site_)[value].type.shape;
         });
}

void Boundary::replace_input(std::optional<ValueId> old, const std::vector<ValueId>& fresh,
                             const Rebind& rebind) {
  replace(true, old, fresh, rebind);
  std::erase(edit_function(model_, site_).inputs, old);
}

void Boundary::replace_output(std::optional<ValueId> old, const std::vector<ValueId>& fresh,
                              const Rebind& rebind) {
  replace(false, old, fresh, rebind);
  std::vector<ValueId>& outputs = edit_function(model_, site_).body.outputs;
  splice(outputs, std::find(outputs.begin(), outputs.end(), old) - outputs.begin(), old.has_value(),
         fresh);
}

void Boundary::replace(bool is_input, std::optional<ValueId> old, const std::vector<ValueId>& fresh,
                       const Rebind& rebind) {
  Function& function = edit_function(model_, site_);
  const std::string old_name = old ? function[*old].name : "";
  std::vector<std::string> names;
  std::vector<Feature> features;
  for (const ValueId id : fresh) {
    names.push_back(function[id].name);
    features.push_back(describe(function[id].name, function[id].type));
  }
  std::vector<Feature>& described =
      is_input ? function.signature.inputs : function.signature.outputs;
  const auto feature = std::ranges::find(described, old_name, &Feature::name);
  splice(described, feature - described.begin(), feature != described.end(), features);

  // From the last call back, so that new instructions move no call that is still to come.
  const std::vector<CallSite> calls = call_sites(model_, site_);
  std::set<std::vector<std::string>*> lists;
  for (auto& site : std::views::reverse(calls)) {
    CallEdit call{{*model_.host, site.method}};
    Binding& binding = model_.host->payloads[site_.program].binding(call.method.method().name);
    std::vector<std::string>& bound = is_input ? binding.inputs : binding.outputs;
    const int64_t at = (std::ranges::find(bound, old_name) - bound.begin()) +
                       (is_input ? 0 : std::ssize(binding.inputs));
    std::vector<int>& arguments = call.method.method().instructions[site.instruction].arguments;
    splice(arguments, at, old.has_value(), rebind(call, old ? arguments.at(at) : -1));
    call.method.surround(site.instruction, call.before, call.after);
    lists.insert(&bound);
  }
  for (std::vector<std::string>* bound : lists) {
    splice(*bound, std::ranges::find(*bound, old_name) - bound->begin(), old.has_value(), names);
  }
}

bool Boundary::unjoin_output(ValueId output) {
  Function& function = edit_function(model_, site_);
  const std::optional<Join> join = join_behind(Graph(function), output);
  const Value whole = function[output];
  const std::optional<int> axis =
      join && is_plainly_bound(output) ? joined_axis(whole.type.shape, *join) : std::nullopt;
  if (!axis) {
    return false;
  }
  Builder builder(function);
  builder.set_origin({whole.name});
  Vars pieces;
  std::vector<Shape> shapes;
  for (const ValueId id : join->pieces) {
    pieces.push_back(builder.named_copy(cast(builder[id], whole.type.dtype),
                                        fmt::format("{}_{}", whole.name, pieces.size())));
    shapes.push_back(pieces.back().shape());
  }
  append_ops(builder);
  replace_output(output, ids_of(pieces), [&](CallEdit& call, int old) {
    return receive_pieces(call, old, *join, *axis, shapes);
  });
  remove_dead_ops(function);
  return true;
}

}  // namespace aneroid::repairs
