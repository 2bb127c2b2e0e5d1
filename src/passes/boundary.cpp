#include "passes/boundary.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/delegate_call.h"

namespace aneroid::passes {
namespace {

using Side = Boundary::Change::Side;

/// Gathers replacements for the named items of a list, and then makes them in one pass.
template <typename Item>
class ListEdit {
 public:
  /// Without an `old` name, or if no item has it, `fresh` go last.
  void add(const std::optional<std::string>& old, std::vector<Item> fresh) {
    if (old) {
      by_name_.emplace(*old, edits_.size());
    }
    edits_.push_back(std::move(fresh));
  }

  /// `name_at` gives the name of the item at a position.
  template <typename NameAt>
  std::vector<Item> applied_to(const std::vector<Item>& items, NameAt name_at) const {
    std::vector<Item> edited;
    std::vector<bool> is_made(edits_.size());
    const auto make = [&](size_t edit) {
      edited.insert(edited.end(), edits_[edit].begin(), edits_[edit].end());
      is_made[edit] = true;
    };
    for (size_t i = 0; i < items.size(); ++i) {
      if (const auto found = by_name_.find(name_at(i));
          found != by_name_.end() && !is_made[found->second]) {
        make(found->second);
      } else {
        edited.push_back(items[i]);
      }
    }
    for (size_t edit = 0; edit < edits_.size(); ++edit) {
      if (!is_made[edit]) {
        make(edit);
      }
    }
    return edited;
  }

 private:
  std::map<std::string, size_t> by_name_;
  std::vector<std::vector<Item>> edits_;
};

std::optional<std::string> old_name(const Function& function, const Boundary::Change& change) {
  return change.old ? std::optional(function[*change.old].name) : std::nullopt;
}

/// The changes on one side, as an edit of a list that has `item_of` each value.
template <typename ItemOf>
auto list_edit(const Function& function, const std::vector<Boundary::Change>& changes, Side side,
               ItemOf item_of) {
  using Item = decltype(item_of(ValueId{}));
  ListEdit<Item> edit;
  for (const Boundary::Change& change : changes) {
    if (change.side == side) {
      std::vector<Item> fresh;
      std::ranges::transform(change.fresh, std::back_inserter(fresh), item_of);
      edit.add(old_name(function, change), std::move(fresh));
    }
  }
  return edit;
}

void change_binding(Binding& binding, const Function& function,
                    const std::vector<Boundary::Change>& changes) {
  for (const Side side : {Side::Input, Side::Output}) {
    std::vector<std::string>& names = side == Side::Input ? binding.inputs : binding.outputs;
    names = list_edit(function, changes, side, [&](ValueId id) {
              return function[id].name;
            }).applied_to(names, [&](size_t i) { return names[i]; });
  }
}

void change_function(Function& function, const std::vector<Boundary::Change>& changes) {
  const auto feature_of = [&](ValueId id) {
    return describe(function[id].name, function[id].type);
  };
  for (const Side side : {Side::Input, Side::Output}) {
    std::vector<Feature>& features =
        side == Side::Input ? function.signature.inputs : function.signature.outputs;
    features = list_edit(function, changes, side, feature_of).applied_to(features, [&](size_t i) {
      return features[i].name;
    });
  }
  std::vector<ValueId>& outputs = function.body.outputs;
  const auto edit = list_edit(function, changes, Side::Output, [](ValueId id) { return id; });
  outputs = edit.applied_to(outputs, [&](size_t i) { return function[outputs[i]].name; });
  std::set<std::optional<ValueId>> replaced;
  for (const Boundary::Change& change : changes) {
    if (change.side == Side::Input) {
      replaced.insert(change.old);
    }
  }
  std::erase_if(function.inputs, [&](ValueId id) { return replaced.contains(id); });
}

/// One side of a call: the host's values, with the names that they are bound to.
class CallArguments {
 public:
  CallArguments(const std::vector<std::string>& names, std::vector<int>::const_iterator first)
      : names_(names), values_(first, first + std::ssize(names)) {
    for (size_t i = 0; i < names.size(); ++i) {
      by_name_.emplace(names[i], values_[i]);
    }
  }

  void rebind(CallEdit& call, const std::optional<std::string>& old,
              const Boundary::Rebind& values_for) {
    edit_.add(old, values_for(call, old ? by_name_.at(*old) : -1));
  }

  std::vector<int> values() const {
    return edit_.applied_to(values_, [&](size_t i) { return names_[i]; });
  }

 private:
  const std::vector<std::string>& names_;
  std::vector<int> values_;
  std::map<std::string, int> by_name_;
  ListEdit<int> edit_;
};

/// The concatenation behind an output, as the host can redo it.
struct Join {
  std::vector<ValueId> pieces;
  /// The elements of each piece for one index on the axes before the one joined.
  std::vector<int64_t> widths;
  int64_t rows = 1;
};

std::optional<Join> join_behind(const Graph& graph, ValueId output) {
  const Op* op = graph.uses.producer(output);
  while (op != nullptr && has_trait(*op, kCasts | kReshapes) && op->input("x")) {
    const bool rounds = op->type == "cast" && !is_float(graph.function[op->outputs[0]].type.dtype);
    op = rounds ? nullptr : graph.uses.producer(*op->input("x"));
  }
  if (op == nullptr || !has_trait(*op, kJoins) || graph.integer(*op, "interleave", 0) != 0 ||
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

BoundTensors::BoundTensors(const Model& model, const FunctionSite& site)
    : function_(function_at(model, site)) {
  for (const DelegateCall& call : delegate_calls(model, site)) {
    ++calls_;
    for (const auto* arguments : {&call.inputs, &call.outputs}) {
      for (const BoundArgument& argument : *arguments) {
        if (argument.value) {
          tensors_[*argument.value].push_back(call.host(argument).tensor);
        }
      }
    }
  }
}

std::vector<HostTensor> BoundTensors::of(ValueId value) const {
  const auto found = tensors_.find(value);
  return found == tensors_.end() ? std::vector<HostTensor>() : found->second;
}

bool BoundTensors::is_plain(ValueId value) const {
  const std::vector<HostTensor> tensors = of(value);
  return tensors.size() == calls_ && std::ranges::all_of(tensors, [&](const HostTensor& tensor) {
           return tensor.is_contiguous() && tensor.dynamism == HostTensor::Dynamism::Static &&
                  tensor.shape == function_[value].type.shape;
         });
}

void Boundary::change(const std::vector<Change>& changes) {
  Function& function = edit_function(model_, site_);
  const std::vector<CallSite> calls = call_sites(model_, site_);
  std::set<Binding*> bindings;
  // From the last call back, so that new instructions move no call that is still to come.
  for (const CallSite& site : std::views::reverse(calls)) {
    change_call(site, changes);
    bindings.insert(&binding_of(site));
  }
  for (Binding* binding : bindings) {
    change_binding(*binding, function, changes);
  }
  change_function(function, changes);
}

Binding& Boundary::binding_of(CallSite site) {
  return model_.host->payloads[site_.program].binding(model_.host->methods[site.method].name);
}

void Boundary::change_call(CallSite site, const std::vector<Change>& changes) {
  CallEdit call{{*model_.host, site.method}};
  const Binding& binding = binding_of(site);
  std::vector<int>& arguments = call.method.method().instructions[site.instruction].arguments;
  ANEROID_ASSERT(arguments.size() == binding.inputs.size() + binding.outputs.size());
  CallArguments inputs(binding.inputs, arguments.begin());
  CallArguments outputs(binding.outputs, arguments.begin() + std::ssize(binding.inputs));
  for (const Change& change : changes) {
    (change.side == Side::Input ? inputs : outputs)
        .rebind(call, old_name(function_at(model_, site_), change), change.rebind);
  }
  arguments = inputs.values();
  std::ranges::copy(outputs.values(), std::back_inserter(arguments));
  call.method.surround(site.instruction, call.before, call.after);
}

bool Boundary::unjoin_output(ValueId output) {
  Function& function = edit_function(model_, site_);
  const std::optional<Join> join = join_behind(Graph(function), output);
  const Value whole = function[output];
  const std::optional<int> axis = join && BoundTensors(model_, site_).is_plain(output)
                                      ? joined_axis(whole.type.shape, *join)
                                      : std::nullopt;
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
  const auto receive = [&](CallEdit& call, int old) {
    return receive_pieces(call, old, *join, *axis, shapes);
  };
  change({{Side::Output, output, ids_of(pieces), receive}});
  remove_dead_ops(function);
  return true;
}

}  // namespace aneroid::passes
