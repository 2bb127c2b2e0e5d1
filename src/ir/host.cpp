#include "ir/host.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr std::array<std::pair<int8_t, DType>, 15> kScalarTypes = {{
    {0, DType::U8},
    {1, DType::I8},
    {2, DType::I16},
    {3, DType::I32},
    {4, DType::I64},
    {5, DType::F16},
    {6, DType::F32},
    {7, DType::F64},
    {11, DType::Bool},
    {15, DType::BF16},
    {23, DType::F8E5M2},
    {24, DType::F8E4M3},
    {27, DType::U16},
    {28, DType::U32},
    {29, DType::U64},
}};

/// Bytes per element by scalar type, including the complex, quantised and raw ones.
constexpr std::array<int, 30> kElementSizes = {1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4,
                                               2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1,  1, 2, 4, 8};

}  // namespace

int8_t scalar_type_of(DType dtype) {
  const auto* found = std::ranges::find(kScalarTypes, dtype, &std::pair<int8_t, DType>::second);
  require(found != kScalarTypes.end(), "ExecuTorch has no {} tensors", name_of(dtype));
  return found->first;
}

std::optional<DType> dtype_of_scalar_type(int8_t scalar_type) {
  const auto* found =
      std::ranges::find(kScalarTypes, scalar_type, &std::pair<int8_t, DType>::first);
  return found == kScalarTypes.end() ? std::nullopt : std::optional(found->second);
}

DType HostTensor::dtype() const {
  if (const auto known = dtype_of_scalar_type(scalar_type)) {
    return *known;
  }
  fail("tensors of ExecuTorch's scalar type {} are not supported", int{scalar_type});
}

int64_t HostTensor::byte_size() const {
  require(scalar_type >= 0 && scalar_type < std::ssize(kElementSizes),
          "a tensor has the unknown scalar type {}", int{scalar_type});
  return element_count(shape) * kElementSizes[scalar_type];
}

bool HostTensor::is_contiguous() const {
  return std::ranges::is_sorted(dim_order);
}

std::string describe(const HostValue& value) {
  constexpr std::array kNames = {"none",      "int",         "bool",       "float",
                                 "tensor",    "string",      "int list",   "float list",
                                 "bool list", "tensor list", "tensor list"};
  if (value.is_tensor() && dtype_of_scalar_type(value.tensor.scalar_type)) {
    return to_string(value.tensor.type());
  }
  return kNames[static_cast<size_t>(value.kind)];
}

std::vector<int> Method::user_outputs() const {
  // A serialised pytree marks each leaf with a null type.
  constexpr std::string_view kLeaf = "\"type\": null";
  const std::string_view tree = containers ? std::string_view(containers->second) : "";
  int64_t leaves = 0;
  for (size_t at = tree.find(kLeaf); at != std::string_view::npos; at = tree.find(kLeaf, at + 1)) {
    ++leaves;
  }
  return leaves == 0 || leaves > std::ssize(outputs)
             ? outputs
             : std::vector(outputs.end() - leaves, outputs.end());
}

std::string Delegate::compile_spec(std::string_view key) const {
  for (const auto& [name, value] : compile_specs) {
    if (name == key) {
      return value;
    }
  }
  return {};
}

const Binding& Payload::binding(const std::string& method) const {
  const auto found = bindings.contains("") ? bindings.find("") : bindings.find(method);
  require(found != bindings.end(), "the Core ML payload lists no arguments for the method `{}`",
          method);
  return found->second;
}

Binding& Payload::binding(const std::string& method) {
  return const_cast<Binding&>(std::as_const(*this).binding(method));
}

const Method& Host::method(std::string_view name) const {
  require(!methods.empty(), "it has no methods");
  auto found = std::ranges::find(methods, name.empty() ? "forward" : name, &Method::name);
  if (found != methods.end()) {
    return *found;
  }
  if (name.empty()) {
    found = std::ranges::find_if(methods, [](const Method& m) { return !m.instructions.empty(); });
    return found == methods.end() ? methods.front() : *found;
  }
  std::vector<std::string> names(methods.size());
  std::ranges::transform(methods, names.begin(), &Method::name);
  fail("it has no method `{}`, only {}.{}", name, join(names), suggestion(name, names));
}

}  // namespace aneroid
