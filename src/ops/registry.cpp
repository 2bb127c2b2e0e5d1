#include "ops/registry.h"

#include <algorithm>

#include "ops/families.h"
#include "support/text.h"

namespace aneroid {
namespace {

std::vector<OpDef> collect_ops() {
  using namespace ops;
  std::vector<OpDef> all;
  for (const auto family :
       {binary_ops, compression_ops, control_ops, convolution_ops, creation_ops, detection_ops,
        indexing_ops, joining_ops, linear_ops, normalization_ops, random_ops, recurrent_ops,
        reduction_ops, reshaping_ops, resizing_ops, slicing_ops, unary_ops}) {
    const Family members = family();
    all.insert(all.end(), members.begin(), members.end());
  }
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

/// What follows `mark` in `word`, up to the next mark; nothing if it has no such mark.
std::optional<std::string_view> after_mark(std::string_view word, char mark) {
  const size_t at = word.find(mark);
  if (at == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view rest = word.substr(at + 1);
  return rest.substr(0, rest.find_first_of("=@"));
}

Parameter parse_parameter(std::string_view word, Opset op_since) {
  // With no number, this is Opset::Future.
  const auto release = [](std::string_view number) {
    return opset_named(fmt::format("ios{}", number));
  };
  const auto since = after_mark(word, '@');
  const auto constant = after_mark(word, '!');
  return {.name = word.substr(0, word.find_first_of("?*!@")),
          .is_optional = contains(word, "?"),
          .is_variadic = contains(word, "*"),
          .since = since ? release(*since) : op_since,
          .constant_before = constant ? release(*constant) : Opset::Ios15,
          .fallback = after_mark(word, '=').value_or("")};
}

std::vector<std::vector<Parameter>> parse_all_parameters() {
  std::vector<std::vector<Parameter>> all;
  for (const OpDef& def : all_ops()) {
    std::vector<Parameter>& parameters = all.emplace_back();
    for (const std::string_view word : split(def.parameters, ' ')) {
      parameters.push_back(parse_parameter(word, def.since));
    }
  }
  return all;
}

Type::Kind kind_taken(const OpCall& call, std::string_view parameter) {
  if (parameter == "ls" || parameter == "classes") {
    return Type::Kind::List;
  }
  const bool is_state =
      has_trait(call.op, kUsesState) && (parameter == "input" || parameter == "state");
  return is_state ? Type::Kind::State : Type::Kind::Tensor;
}

void check_size(const Type& type) {
  require(type.rank() <= kMaxRank, "a rank of {} is above the limit of {}", type.rank(), kMaxRank);
  for (const int64_t size : type.shape) {
    require(size >= kUnknown, "a size of {} is negative", size);
  }
  element_count(type.shape);
}

bool is_empty_tensor(const Type& type) {
  return type.is_tensor() && type.ranked && element_count(type.shape) == 0;
}

}  // namespace

ops::Family ops::marked(Family family, std::initializer_list<Mark> marks) {
  for (const auto& [traits, names] : marks) {
    for (OpDef& def : family) {
      def.traits |= names.empty() ? traits : 0;
    }
    for (const std::string_view name : split(names, ' ')) {
      const auto def = std::ranges::find(family, name, &OpDef::name);
      ANEROID_ASSERT(def != family.end());
      def->traits |= traits;
    }
  }
  return family;
}

bool has_trait(std::string_view type, Traits traits) {
  const OpDef* def = find_op(type);
  return def != nullptr && (def->traits & traits) != 0;
}

Compression compression_of(const Op* op) {
  const OpDef* def = op != nullptr ? find_op(op->type) : nullptr;
  return def != nullptr ? def->decodes : Compression::None;
}

std::string_view decoder_for(Compression compression) {
  return std::ranges::find(all_ops(), compression, &OpDef::decodes)->name;
}

const std::vector<OpDef>& all_ops() {
  static const std::vector<OpDef> all = collect_ops();
  return all;
}

const OpDef* find_op(std::string_view name) {
  const std::vector<OpDef>& all = all_ops();
  const auto found = std::ranges::lower_bound(all, name, {}, &OpDef::name);
  return found != all.end() && found->name == name ? &*found : nullptr;
}

const std::vector<Parameter>& parameters_of(const OpDef& def) {
  static const std::vector<std::vector<Parameter>> all = parse_all_parameters();
  return all[&def - all_ops().data()];
}

Types infer(const OpDef& def, const OpCall& call) {
  const bool takes_any_kind =
      def.name == "const" || def.name == "identity" || def.name == "while_loop";
  for (const Operand& operand : call.operands) {
    if (operand.type.kind == Type::Kind::Opaque) {
      throw NotKnown(fmt::format("the type of `{}` is not known", operand.parameter));
    }
    if (!takes_any_kind && operand.type.kind != kind_taken(call, operand.parameter)) {
      fail("`{}` cannot be {}", operand.parameter, to_string(operand.type));
    }
    check_size(operand.type);
  }
  Types results = def.infer(call);
  std::ranges::for_each(results, check_size);
  return results;
}

Results evaluate(const OpDef& def, const OpCall& call) {
  if (def.evaluate == nullptr) {
    throw NotKnown(fmt::format("`{}` has no value outside a session", def.name));
  }
  if (!std::ranges::all_of(call.results, is_empty_tensor)) {
    return def.evaluate(call);
  }
  // The other axes of an empty tensor may be vast, and must not be looped over.
  Results empty;
  for (const Type& type : call.results) {
    empty.emplace_back(Tensor::allocate(type.dtype, type.shape));
  }
  return empty;
}

}  // namespace aneroid
