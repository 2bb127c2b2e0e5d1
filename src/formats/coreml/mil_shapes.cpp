#include "formats/coreml/mil_shapes.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace aneroid::coreml {
namespace {

constexpr std::string_view kAttribute = "FlexibleShapeInformation";

std::string text_of(const Literal& literal) {
  const bool is_text = literal.tensor.dtype() == DType::String && literal.tensor.count() == 1;
  return is_text ? literal.tensor.strings()[0] : "";
}

Shape sizes_of(const Literal& literal) {
  require(is_integer(literal.tensor.dtype()) && literal.tensor.count() <= kMaxRank,
          "{} is malformed", kAttribute);
  return literal.tensor.to_ints();
}

/// Calls `visit` with each input that `dictionary` names, and its entry.
template <typename Visit>
void for_each_input(const Literal& dictionary, Signature& signature, Visit visit) {
  for (size_t i = 0; i + 1 < dictionary.items.size(); i += 2) {
    const auto input =
        std::ranges::find(signature.inputs, text_of(dictionary.items[i]), &Feature::name);
    if (input != signature.inputs.end()) {
      visit(*input, dictionary.items[i + 1]);
    }
  }
}

void read_ranges(Feature& input, const Literal& ranges) {
  for (const Literal& range : ranges.items) {
    const Shape bounds = sizes_of(range);
    require(bounds.size() == 2, "{} is malformed", kAttribute);
    input.ranges.push_back({bounds[0], std::max(bounds[1], kUnknown)});
  }
}

void read_section(std::string_view title, const Literal& section, Signature& signature) {
  if (title == "DefaultShapes") {
    for_each_input(section, signature,
                   [](Feature& input, const Literal& shape) { input.shape = sizes_of(shape); });
  } else if (title == "RangeDims") {
    for_each_input(section, signature, read_ranges);
  } else if (title == "EnumeratedShapes") {
    for (size_t i = 1; i < section.items.size(); i += 2) {
      for_each_input(section.items[i], signature, [](Feature& input, const Literal& shape) {
        input.enumerated.push_back(sizes_of(shape));
      });
    }
  }
}

std::string entry(std::string_view key, std::string_view value) {
  return fmt::format("{{\"{}\", {}}}", key, value);
}

std::string print_range(const SizeRange& range) {
  return fmt::format("[{}, {}]", range.lower, range.upper);
}

}  // namespace

void derive_signature(Function& function) {
  Signature& signature = function.signature;
  for (const ValueId id : function.inputs) {
    const bool is_state = function[id].type.kind == Type::Kind::State;
    (is_state ? signature.states : signature.inputs)
        .push_back(describe(function[id].name, function[id].type));
  }
  for (const ValueId id : function.body.outputs) {
    signature.outputs.push_back(describe(function[id].name, function[id].type));
  }
  if (const Literal* shapes = find_attribute(function.attributes, kAttribute)) {
    for (const Literal& section : shapes->items) {
      require(section.items.size() == 2, "{} is malformed", kAttribute);
      read_section(text_of(section.items[0]), section.items[1], signature);
    }
    std::erase_if(function.attributes, [](const Attribute& a) { return a.name == kAttribute; });
  }
}

std::string print_flexible_shapes(const Signature& signature) {
  std::vector<std::string> defaults;
  std::vector<std::string> ranges;
  std::vector<std::vector<std::string>> choices;
  for (const Feature& input : signature.inputs) {
    if (input.kind != Feature::Kind::Array || (input.ranges.empty() && input.enumerated.empty())) {
      continue;
    }
    defaults.push_back(entry(input.name, to_string(input.shape)));
    if (!input.ranges.empty()) {
      ranges.push_back(entry(input.name, "[" + join(input.ranges, ", ", print_range) + "]"));
    }
    choices.resize(std::max(choices.size(), input.enumerated.size()));
    for (size_t i = 0; i < input.enumerated.size(); ++i) {
      choices[i].push_back(entry(input.name, to_string(input.enumerated[i])));
    }
  }
  if (defaults.empty()) {
    return {};
  }
  std::vector<std::string> types;
  std::vector<std::string> sections;
  const auto add = [&](const char* title, const char* type, const std::vector<std::string>& items) {
    if (!items.empty()) {
      types.push_back(fmt::format("tuple<string, dict<string, {}>>", type));
      sections.push_back(fmt::format("(\"{}\", {{{}}})", title, join(items)));
    }
  };
  std::vector<std::string> enumerated;
  enumerated.reserve(choices.size());
  for (const auto& choice : choices) {
    enumerated.push_back(entry(std::to_string(enumerated.size()), "{" + join(choice) + "}"));
  }
  add("DefaultShapes", "tensor<int32, [?]>", defaults);
  add("RangeDims", "list<tensor<int32, [2]>, ?>", ranges);
  add("EnumeratedShapes", "dict<string, tensor<int32, [?]>>", enumerated);
  return fmt::format("{} = tuple<{}>(({}))", kAttribute, join(types), join(sections));
}

}  // namespace aneroid::coreml
