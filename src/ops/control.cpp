// Control flow, state, lists and classification. A session runs the first two itself, and the
// verifier types control flow from its blocks.
#include <algorithm>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

// Bounds the memory that one index can ask for.
constexpr int64_t kMaxListLength = 1 << 24;

Types infer_cond(const OpCall& call) {
  same_size(element_count(call.shape("pred")), 1, "the sizes of `pred` and a scalar");
  return {};
}

Types infer_nothing(const OpCall& /*call*/) {
  return {};
}

/// The type of what a state or a list holds.
Type content_of(const Type& holder) {
  return {holder.dtype, holder.shape, Type::Kind::Tensor, holder.ranked};
}

void check_fits(const Type& holder, const Type& value) {
  if (!compatible(content_of(holder), value)) {
    fail("{} cannot hold {}", to_string(holder), to_string(value));
  }
}

Types infer_read_state(const OpCall& call) {
  return {content_of(call.type("input"))};
}

Types infer_write_state(const OpCall& call) {
  check_fits(call.type("input"), call.type("data"));
  return {};
}

Types infer_update_state(const OpCall& call) {
  check_fits(call.type("state"), call.type("value"));
  return {content_of(call.type("state"))};
}

Types infer_make_list(const OpCall& call) {
  Type list{dtype_in(call, "dtype", "fp32"), {}, Type::Kind::List};
  require(call.count("elem_shape") <= kMaxRank, "`elem_shape` has too many sizes");
  for (int i = 0; i < call.count("elem_shape"); ++i) {
    // A string names a symbolic size.
    const Tensor& size = call.tensor("elem_shape", i);
    list.shape =
        joined(list.shape, size.dtype() == DType::String ? Shape{kUnknown} : size.to_ints());
  }
  return {list};
}

Results evaluate_make_list(const OpCall& call) {
  const int64_t length = bounded(call, "init_length", 0, 1);
  require(length <= kMaxListLength, "a list of {} elements is too long", length);
  return {TensorList{std::vector<std::optional<Tensor>>(length)}};
}

const TensorList& list_of(const OpCall& call) {
  const TensorList* list = call.operand("ls").list;
  if (list == nullptr) {
    throw NotKnown("the value of `ls` is not known");
  }
  return *list;
}

Types infer_list_length(const OpCall& /*call*/) {
  return {Type{DType::I32}};
}

Results evaluate_list_length(const OpCall& call) {
  return {int_scalar(std::ssize(list_of(call).items))};
}

void put(TensorList& list, int64_t index, Tensor value) {
  require(index >= 0 && index < kMaxListLength, "the index {} is out of range for a list", index);
  list.items.resize(std::max<size_t>(list.items.size(), index + 1));
  list.items[index] = std::move(value);
}

/// A place that was never written holds zeros.
Tensor item_at(const OpCall& call, int64_t index) {
  const TensorList& list = list_of(call);
  require(index >= 0 && index < std::ssize(list.items),
          "the index {} is out of range for a list of {}", index, list.items.size());
  if (list.items[index]) {
    return *list.items[index];
  }
  require(call.type("ls").is_static(), "element {} of the list was never written", index);
  return Tensor::zeros(call.type("ls").dtype, call.shape("ls"));
}

Types infer_list_write(const OpCall& call) {
  check_fits(call.type("ls"), call.type("value"));
  return {call.type("ls")};
}

Results evaluate_list_write(const OpCall& call) {
  TensorList list = list_of(call);
  put(list, call.integer("index"), call.tensor("value"));
  return {std::move(list)};
}

Types infer_list_read(const OpCall& call) {
  return {content_of(call.type("ls"))};
}

Results evaluate_list_read(const OpCall& call) {
  return {item_at(call, call.integer("index"))};
}

Types infer_list_gather(const OpCall& call) {
  return {
      Type{call.type("ls").dtype, joined(shape_of_rank(call, "indices", 1, 1), call.shape("ls"))}};
}

Results evaluate_list_gather(const OpCall& call) {
  const Ints indices(call.tensor("indices"));
  require(indices.size() > 0, "there are no indices, and the shape of an element is not known");
  const Tensor first = item_at(call, indices[0]);
  const DType dtype = first.dtype() == DType::F16 ? DType::F32 : addressable(first).dtype();
  Tensor y = Tensor::allocate(dtype, joined({indices.size()}, first.shape()));
  for (int64_t i = 0; i < indices.size(); ++i) {
    const Tensor item = item_at(call, indices[i]);
    same_shape(first.shape(), item.shape(), "the shapes of the elements");
    write_view(y, View::of(y.shape()).narrowed(0, i, 1), item);
  }
  return {y};
}

Types infer_list_scatter(const OpCall& call) {
  const Shape& values = shape_of_rank(call, "value", 1);
  check_shape(call, "indices", {values[0]});
  check_fits(call.type("ls"), {call.type("value").dtype, {values.begin() + 1, values.end()}});
  return {call.type("ls")};
}

Results evaluate_list_scatter(const OpCall& call) {
  TensorList list = list_of(call);
  const Tensor& values = call.tensor("value");
  const Ints indices(call.tensor("indices"));
  for (int64_t i = 0; i < indices.size(); ++i) {
    put(list, indices[i],
        read_view(values, View::of(values.shape()).narrowed(0, i, 1))
            .reshaped(part(values.shape(), 1, values.rank())));
  }
  return {std::move(list)};
}

const std::vector<Literal>& classes_of(const OpCall& call) {
  const Literal* classes = call.operand("classes").literal;
  require(classes != nullptr && !classes->items.empty(),
          "`classes` must be a constant list of labels");
  return classes->items;
}

Types infer_classify(const OpCall& call) {
  same_size(element_count(call.shape("probabilities")), std::ssize(classes_of(call)),
            "the numbers of probabilities and classes");
  const Type label{call.type("classes").dtype};
  return {label, Type{.kind = Type::Kind::Dictionary, .members = {label, Type{DType::F64}}}};
}

Results evaluate_classify(const OpCall& call) {
  const Reals probabilities(call.tensor("probabilities"));
  const bool is_text = call.type("classes").dtype == DType::String;
  std::vector<std::string> names;
  std::vector<int64_t> numbers;
  for (const Literal& label : classes_of(call)) {
    require(label.tensor.count() == 1, "each class must have one label");
    if (is_text) {
      names.push_back(label.tensor.strings()[0]);
    } else {
      numbers.push_back(label.tensor.to_ints()[0]);
    }
  }
  int64_t best = 0;
  for (int64_t i = 0; i < probabilities.size(); ++i) {
    best = probabilities[i] > probabilities[best] ? i : best;
  }
  const Shape shape = {probabilities.size()};
  const Tensor values = probabilities.tensor().reshaped(shape);
  if (is_text) {
    return {string_scalar(names[best]), Dictionary{Tensor::from_strings(shape, names), values}};
  }
  return {Tensor::from_ints(DType::I64, {}, {numbers[best]}),
          Dictionary{Tensor::from_ints(DType::I64, shape, numbers), values}};
}

}  // namespace

Family control_ops() {
  Family family = {
      {"classify", Opset::Ios15, "probabilities classes!", infer_classify, evaluate_classify},
      {"cond", Opset::Ios15, "pred", infer_cond, nullptr},
      {"coreml_update_state", Opset::Ios18, "state value", infer_update_state, nullptr},
      {"list_gather", Opset::Ios15, "ls indices", infer_list_gather, evaluate_list_gather},
      {"list_length", Opset::Ios15, "ls", infer_list_length, evaluate_list_length},
      {"list_read", Opset::Ios15, "ls index", infer_list_read, evaluate_list_read},
      {"list_scatter", Opset::Ios15, "ls indices value", infer_list_scatter, evaluate_list_scatter},
      {"list_write", Opset::Ios15, "ls index value", infer_list_write, evaluate_list_write},
      {"make_list", Opset::Ios15, "init_length? dynamic_length?!=true elem_shape*? dtype?!='fp32'",
       infer_make_list, evaluate_make_list},
      {"read_state", Opset::Ios18, "input", infer_read_state, nullptr},
      {"while_loop", Opset::Ios15, "loop_vars*", infer_nothing, nullptr},
      {"write_state", Opset::Ios18, "input data", infer_write_state, nullptr},
  };
  return marked(std::move(family), {{kMovesData},
                                    {kReadsState, "read_state"},
                                    {kWritesState, "write_state coreml_update_state"}});
}

}  // namespace aneroid::ops
