#include "passes/classifier.h"

#include <algorithm>

#include <map>
#include "ops/traits.h"
#include "passes/boundary.h"
#include "rewrite/arithmetic.h"
#include "rewrite/movement.h"
#include "rewrite/names.h"
#include "rewrite/rewriter.h"
#include "support/text.h"

namespace aneroid::passes {
namespace {

/// Tells the softmax that was added from a module's own.
constexpr std::string_view kAddedSoftmax = "__probabilities__";

/// They are the keys of a dictionary, so a repeat would hide a class. ImageNet has two cranes. The
/// last keeps the plain label, as it does in a checkpoint's own `label2id`.
std::vector<Tensor> label_keys(const std::vector<std::string>& labels) {
  std::map<std::string, size_t> owners;
  for (size_t i = 0; i < labels.size(); ++i) {
    owners[labels[i]] = i;
  }
  std::map<std::string_view, int> counts;
  std::vector<Tensor> keys;
  for (size_t i = 0; i < labels.size(); ++i) {
    std::string key = labels[i];
    while (owners.try_emplace(key, i).first->second != i) {
      key = fmt::format("{} ({})", labels[i], ++counts[labels[i]]);
    }
    keys.push_back(string_scalar(key));
  }
  return keys;
}

std::vector<Tensor> label_keys(const std::vector<int64_t>& labels) {
  require(std::set(labels.begin(), labels.end()).size() == labels.size(),
          "two of its labels are one number");
  std::vector<Tensor> keys;
  std::ranges::transform(labels, std::back_inserter(keys),
                         [](int64_t label) { return Tensor::from_ints(DType::I64, {}, {label}); });
  return keys;
}

ValueId list_of(Function& function, const std::vector<Tensor>& items) {
  Literal list{.type = {.dtype = items.at(0).dtype(),
                        .kind = Type::Kind::List,
                        .length = std::ssize(items)}};
  std::ranges::transform(items, std::back_inserter(list.items),
                         [](const Tensor& item) { return *make_literal(item); });
  const auto literal = std::make_shared<const Literal>(std::move(list));
  return function.add_value({"", literal->type, literal});
}

/// The op that computes `id`, before any that only change its shape or dtype.
const Op* computing_op(const UseDef& uses, ValueId id) {
  const Op* op = uses.producer(id);
  while (op != nullptr && has_trait(*op, kCasts | kReshapes) && op->input("x")) {
    op = uses.producer(*op->input("x"));
  }
  return op;
}

}  // namespace

void add_classifier(Function& function, const ClassLabels& labels) {
  const std::vector<Tensor> keys =
      std::visit([](const auto& list) { return label_keys(list); }, labels);
  const ValueId scores = function.body.outputs.at(0);
  const Type type = function[scores].type;
  require(is_float(type.dtype) && element_count(type.shape) == std::ssize(keys),
          "its first output is {}, which is not one score for each of {}", to_string(type),
          counted(std::ssize(keys), "label"));
  const Op* maker = computing_op(UseDef(function), scores);
  const bool are_probabilities = maker != nullptr && is_one_of(*maker, {"softmax", "sigmoid"});
  Builder builder(function);
  builder.set_origin({function[scores].name + std::string(kAddedSoftmax)});
  // In fp16, the unlikely classes would all get 0.
  Var probabilities = expr::cast(builder[scores], DType::F32);
  if (!are_probabilities) {
    probabilities = builder.op("softmax", {{"x", expr::flatten(probabilities)}, {"axis", -1}});
  }
  append_ops(builder);

  Signature& signature = function.signature;
  signature.predicted_label = builder.unique_name("classLabel");
  signature.predicted_probabilities = builder.unique_name("classLabel_probs");
  const Type label{keys[0].dtype()};
  const Type table{.kind = Type::Kind::Dictionary, .members = {label, Type{DType::F64}}};
  Op& classify = function.body.ops.emplace_back(
      Op{.type = "classify",
         .outputs = {function.add_value({signature.predicted_label, label}),
                     function.add_value({signature.predicted_probabilities, table})}});
  classify.set_input("classes", list_of(function, keys));
  classify.set_input("probabilities", probabilities.id());
  set_op_name(classify, builder.unique_name("classify"));
  function.body.outputs[0] = classify.outputs[1];
  function.body.outputs.insert(function.body.outputs.begin(), classify.outputs[0]);
  signature.outputs.at(0) = {.name = signature.predicted_probabilities,
                             .kind = Feature::Kind::Dictionary,
                             .dtype = label.dtype};
  signature.outputs.insert(
      signature.outputs.begin(),
      {.name = signature.predicted_label,
       .kind = label.dtype == DType::String ? Feature::Kind::String : Feature::Kind::Int64});
  number_ops(function);
}

bool remove_classifier(Function& function) {
  const auto found = std::ranges::find(function.body.ops, "classify", &Op::type);
  if (found == function.body.ops.end() || !found->input("probabilities")) {
    return false;
  }
  ValueId scores = *found->input("probabilities");
  const UseDef uses(function);
  for (const Op* op = uses.producer(scores);
       op != nullptr && op->input("x") && contains(function.name_of(*op), kAddedSoftmax);
       op = uses.producer(scores)) {
    scores = *op->input("x");
  }
  Signature& signature = function.signature;
  for (const ValueId id : found->outputs) {
    std::erase(function.body.outputs, id);
    std::erase_if(signature.outputs,
                  [&](const Feature& output) { return output.name == function[id].name; });
  }
  function.body.outputs.insert(function.body.outputs.begin(), scores);
  signature.outputs.insert(signature.outputs.begin(),
                           describe(function[scores].name, function[scores].type));
  signature.predicted_label.clear();
  signature.predicted_probabilities.clear();
  remove_dead_ops(function);
  return true;
}

}  // namespace aneroid::passes
