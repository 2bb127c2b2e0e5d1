#include "formats/torch/graph_json.h"

#include <charconv>
#include <cmath>

#include <utility>
#include "formats/torch/size_formula.h"
#include "support/text.h"

namespace aneroid::torch {
namespace {

using Kind = Argument::Kind;

FxGraph read_graph(const Json& json);

/// The schema writes a union as an object with one key.
std::pair<std::string, const Json&> alternative(const Json& json) {
  require(json.is_object() && json.size() == 1, "expected an object with one key");
  return {json.begin().key(), json.begin().value()};
}

bool is_complex_dtype(const Json& json) {
  return json.get<int>() >= 9 && json.get<int>() <= 11;
}

/// None for one that Core ML lacks. For a complex one, that of its parts.
std::optional<DType> read_dtype(const Json& json) {
  static const std::map<int, DType> dtypes = {
      {1, DType::U8},    {2, DType::I8},    {3, DType::I16},  {4, DType::I32},
      {5, DType::I64},   {6, DType::F16},   {7, DType::F32},  {8, DType::F64},
      {12, DType::Bool}, {13, DType::BF16}, {9, DType::F16},  {10, DType::F32},
      {11, DType::F64},  {28, DType::U16},  {34, DType::U32}, {35, DType::U64}};
  const auto found = dtypes.find(json.get<int>());
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

double read_real(const Json& json) {
  if (!json.is_string()) {
    return json.get<double>();
  }
  return json == "NaN" ? NAN : std::copysign(INFINITY, json == "-Infinity" ? -1.0 : 1.0);
}

Argument read_argument(const std::string& key, const Json& json);

Argument read_argument(const Json& json) {
  const auto [key, value] = alternative(json);
  return read_argument(key, value);
}

Argument read_list(const std::string& key, const Json& json) {
  Argument list{Kind::List};
  const std::string member_key =
      key.ends_with("_lists") ? key.substr(0, key.size() - 6) + "s" : key.substr(0, key.size() - 1);
  for (const Json& item : json) {
    list.items.push_back(read_argument(member_key, item));
  }
  return list;
}

Argument read_argument(const std::string& key, const Json& json) {
  if (json.is_array()) {
    return read_list(key, json);
  }
  if (key.starts_with("as_sym_") || key == "as_optional_tensor") {
    return read_argument(json);
  }
  if (key == "as_tensor" || key == "as_name") {
    return {Kind::Name, (key == "as_name" ? json : json.at("name")).get<std::string>()};
  }
  if (key == "as_int" || key == "as_memory_format" || key == "as_layout") {
    return {.kind = Kind::Int, .integer = json.get<int64_t>()};
  }
  if (key == "as_bool") {
    return {.kind = Kind::Bool, .integer = json.get<bool>() ? 1 : 0};
  }
  if (key == "as_float") {
    return {.kind = Kind::Real, .real = read_real(json)};
  }
  if (key == "as_complex") {
    return {.kind = Kind::Complex,
            .items = {read_argument("as_float", json.at("real")),
                      read_argument("as_float", json.at("imag"))}};
  }
  if (key == "as_graph") {
    return {.kind = Kind::Graph,
            .graph = std::make_shared<const FxGraph>(read_graph(json.at("graph")))};
  }
  if (key == "as_string") {
    return {Kind::Text, json.get<std::string>()};
  }
  if (const auto dtype = key == "as_scalar_type" ? read_dtype(json) : std::nullopt) {
    return {Kind::Text, std::string(name_of(*dtype))};
  }
  // Any other kind fails when a lowering reads it.
  return key == "as_none" ? Argument() : Argument{Kind::Text, key};
}

std::string op_name(std::string_view target) {
  const std::vector<std::string_view> parts = split(target, '.');
  require(!parts.empty(), "a node has no target");
  const bool is_registered = parts.size() >= 4 && target.starts_with("torch.ops.");
  return is_registered ? fmt::format("{}::{}", parts[2], parts[3])
                       : fmt::format("python::{}", parts.back());
}

/// The innermost frame that is not PyTorch's own, or else the innermost.
std::optional<SourceLine> read_source(std::string_view trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::optional<SourceLine> found;
  bool is_users = false;
  for (const std::string_view frame : split(trace, '\n')) {
    const size_t begin = frame.find(kFile);
    const size_t end = frame.find(kLine, begin);
    if (end == std::string_view::npos || end < begin + kFile.size()) {
      continue;
    }
    SourceLine source{std::string(frame.substr(begin + kFile.size(), end - begin - kFile.size()))};
    std::from_chars(frame.data() + end + kLine.size(), frame.data() + frame.size(), source.line);
    const bool is_torch = contains(source.file, "/torch/");
    if (!is_torch || !is_users) {
      found = source;
      is_users = !is_torch;
    }
  }
  return found;
}

/// From entries of the form "key,path,class", which are separated by semicolons, outermost first.
std::string innermost_module(std::string_view stack) {
  stack.remove_prefix(stack.rfind(';') + 1);
  stack = stack.substr(0, stack.rfind(','));
  return std::string(stack.substr(stack.rfind(',') + 1));
}

Node read_node(const Json& json) {
  Node node{op_name(json.at("target").get<std::string>())};
  for (const Json& input : json.at("inputs")) {
    node.inputs.emplace_back(input.at("name").get<std::string>(), read_argument(input.at("arg")));
  }
  for (const Json& output : json.at("outputs")) {
    const Argument given = read_argument(output);
    const std::vector<Argument> members =
        given.kind == Kind::List ? given.items : std::vector{given};
    node.outputs.insert(node.outputs.end(), members.begin(), members.end());
  }
  if (const Json& trace = member(member(json, "metadata"), "stack_trace"); trace.is_string()) {
    node.source = read_source(trace.get_ref<const std::string&>());
  }
  if (const Json& stack = member(member(json, "metadata"), "nn_module_stack"); stack.is_string()) {
    node.module = innermost_module(stack.get_ref<const std::string&>());
  }
  return node;
}

FxGraph read_graph(const Json& json) {
  FxGraph graph;
  for (const Json& input : json.at("inputs")) {
    graph.inputs.push_back(read_argument(input));
  }
  for (const Json& node : json.at("nodes")) {
    graph.nodes.push_back(read_node(node));
  }
  for (const Json& output : json.at("outputs")) {
    graph.outputs.push_back(read_argument(output));
  }
  for (const auto& entry : json.at("tensor_values").items()) {
    graph.values[entry.key()] = read_tensor_info(entry.value());
  }
  for (const auto& [table, dtype] : {std::pair{"sym_int_values", DType::I64},
                                     {"sym_bool_values", DType::Bool},
                                     {"sym_float_values", DType::F64}}) {
    for (const auto& entry : member(json, table).items()) {
      graph.values[entry.key()] = {.type = {dtype}, .is_tensor = false};
    }
  }
  return graph;
}

/// The value of a size in the example that was traced.
int64_t example_size(const Json& json) {
  const auto [key, value] = alternative(json);
  if (key == "as_int") {
    return value.get<int64_t>();
  }
  const Json& hint = member(member(value, "hint"), "as_int");
  return hint.is_number() ? hint.get<int64_t>() : kUnknown;
}

ExportedProgram::Input read_input(const Json& json, const AttributeFinder& find_data) {
  const auto [kind, spec] = alternative(json);
  if (kind == "user_input" || kind == "constant_input") {
    return {};
  }
  require(kind == "parameter" || kind == "buffer" || kind == "tensor_constant",
          "it has an input of the kind `{}`, which is not supported", kind);
  const std::string attribute = spec.at(kind + "_name").get<std::string>();
  ExportedProgram::Input input = with_context(attribute, [&] { return find_data(attribute); });
  input.is_parameter = kind == "parameter";
  // Only the Python package writes this, for a program in memory.
  if (const Json& place = member(spec, "storage"); place.is_object()) {
    input.storage = {place.at("address").get<std::string>(), true,
                     place.at("offset").get<int64_t>(),
                     place.at("strides").get<std::vector<int64_t>>()};
  }
  return input;
}

ExportedProgram::Output read_output(const Json& json) {
  using OutputKind = ExportedProgram::Output::Kind;
  const auto [kind, spec] = alternative(json);
  if (kind == "user_output") {
    return {};
  }
  constexpr std::string_view kSuffix = "_mutation";
  require(kind.ends_with(kSuffix), "it has an output of the kind `{}`; export it for inference",
          kind);
  return {kind == "user_input_mutation" ? OutputKind::UpdatesInput : OutputKind::UpdatesAttribute,
          spec.at(kind.substr(0, kind.size() - kSuffix.size()) + "_name").get<std::string>()};
}

void read_conditions(const Json& json, ExportedProgram& program) {
  const auto find_size = [&](const std::string& name, int64_t axis) -> std::optional<SizeFormula> {
    const auto info = program.graph.values.find(name);
    const bool has_it =
        info != program.graph.values.end() && axis >= 0 && axis < std::ssize(info->second.formulas);
    return has_it ? std::optional(info->second.formulas[axis]) : std::nullopt;
  };
  for (const Json& code : member(json, "guards_code")) {
    if (auto condition = read_size_condition(code.get<std::string>(), find_size)) {
      program.conditions.push_back(std::move(*condition));
    }
  }
}

void read_calling_convention(const Json& json, ExportedProgram& program) {
  for (const auto& entry : member(json, "range_constraints").items()) {
    const auto bound = [&](const char* key, int64_t fallback) {
      return member(entry.value(), key).is_number() ? entry.value().at(key).get<int64_t>()
                                                    : fallback;
    };
    program.ranges[entry.key()] = {bound("min_val", 0), bound("max_val", kUnknown)};
  }
  for (const Json& entry : member(json.at("graph_module"), "module_call_graph")) {
    if (const Json& signature = member(entry, "signature");
        entry.value("fqn", std::string("?")).empty() && signature.is_object()) {
      program.containers = {signature.at("in_spec").get<std::string>(),
                            signature.at("out_spec").get<std::string>()};
    }
  }
}

}  // namespace

ValueInfo ValueInfo::as_reals() const {
  ValueInfo reals = *this;
  if (std::exchange(reals.is_complex, false)) {
    for (int64_t& stride : reals.strides) {
      stride = stride > 0 ? std::min(stride, INT64_MAX / 2) * 2 : stride;
    }
    reals.storage_offset = std::clamp(storage_offset, INT64_MIN / 2, INT64_MAX / 2) * 2;
    reals.strides.push_back(1);
    reals.type.shape.push_back(2);
    reals.example_shape.push_back(2);
    reals.formulas.emplace_back(2);
  }
  return reals;
}

ValueInfo read_tensor_info(const Json& json) {
  const std::optional<DType> dtype = read_dtype(json.at("dtype"));
  ValueInfo info{.type = {dtype.value_or(DType::F32)},
                 .has_foreign_dtype = !dtype,
                 .is_complex = is_complex_dtype(json.at("dtype")),
                 .storage_offset = example_size(json.at("storage_offset"))};
  require(
      json.at("sizes").size() <= kMaxRank && json.at("sizes").size() == json.at("strides").size(),
      "a tensor's sizes or strides are malformed");
  for (const Json& size : json.at("sizes")) {
    const Json& expression = member(member(size, "as_expr"), "expr_str");
    const SizeFormula formula = expression.is_string()
                                    ? SizeFormula::parse(expression.get<std::string>())
                                    : SizeFormula(example_size(size));
    const std::optional<int64_t> fixed = formula.fixed();
    require(fixed.value_or(0) >= 0, "a tensor has the size {}", fixed.value_or(0));
    info.type.shape.push_back(fixed.value_or(kUnknown));
    info.example_shape.push_back(fixed ? *fixed : example_size(size));
    info.formulas.push_back(formula);
  }
  element_count(info.type.shape);  // Throws if it is too large.
  for (const Json& stride : json.at("strides")) {
    info.strides.push_back(example_size(stride));
  }
  return info;
}

ExportedProgram read_program_json(std::string_view text, const AttributeFinder& find_data) {
  return reading_json("its graph", [&] {
    const Json json = parse_json(text);
    const int major = json.at("schema_version").at("major").get<int>();
    require(major == 8, "it has version {} of torch.export's schema; Aneroid reads version 8",
            major);
    const Json& module = json.at("graph_module");
    ExportedProgram program{read_graph(module.at("graph"))};
    for (const Argument& input : program.graph.inputs) {
      const auto info = program.graph.values.find(input.text);
      require(info == program.graph.values.end() || !info->second.has_foreign_dtype,
              "`{}` has a dtype that Core ML lacks", input.text);
    }
    for (const Json& spec : module.at("signature").at("input_specs")) {
      program.inputs.push_back(read_input(spec, find_data));
    }
    for (const Json& spec : module.at("signature").at("output_specs")) {
      program.outputs.push_back(read_output(spec));
    }
    require(program.inputs.size() == program.graph.inputs.size() &&
                program.outputs.size() == program.graph.outputs.size(),
            "its signature does not match it");
    read_calling_convention(json, program);
    read_conditions(json, program);
    return program;
  });
}

}  // namespace aneroid::torch
