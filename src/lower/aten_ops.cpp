#include "lower/aten_ops.h"

#include <algorithm>
#include <array>
#include <map>

#include "lower/aten/families.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

using Table = std::map<std::string, AtenOp, std::less<>>;

Table make_table() {
  Table table;
  for (const auto family :
       {activation_ops,  attention_ops, binary_ops,    complex_ops,   composite_ops,
        convolution_ops, counting_ops,  creation_ops,  detection_ops, expert_ops,
        fourier_ops,     gathering_ops, joining_ops,   linear_ops,    normalization_ops,
        padding_ops,     pooling_ops,   quantized_ops, random_ops,    recurrent_ops,
        reduction_ops,   resizing_ops,  sampling_ops,  scalar_ops,    scanning_ops,
        scattering_ops,  solving_ops,   sorting_ops,   special_ops,   spectrogram_ops,
        unary_ops,       view_ops}) {
    for (const AtenOp& op : family()) {
      for (const std::string_view name : split(op.names, ' ')) {
        const bool is_new =
            table
                .emplace(contains(name, "::") ? std::string(name) : fmt::format("aten::{}", name),
                         op)
                .second;
        ANEROID_ASSERT(is_new);
      }
    }
  }
  return table;
}

const Table& table() {
  static const Table ops = make_table();
  return ops;
}

const AtenOp* lookup(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second;
}

Var conformed(const AtenOp& op, const AtenCall& call, Var value, const Type& declared) {
  if (!call.keeps_width && !value.constant()) {
    value = cast(value, computing_dtype(declared.dtype));
  }
  if (op.aliasing == Aliasing::Computes && value.dtype() != declared.dtype) {
    value = wrapped(cast(value, computing_dtype(declared.dtype)), declared.dtype);
  }
  if (declared.ranked) {
    call.builder().refine(value, declared.shape);
  }
  return value;
}

}  // namespace

Var wrapped(Var x, DType dtype) {
  if (!is_integer(dtype) || bits_of(dtype) >= 32) {
    return x;
  }
  const auto span = static_cast<double>(int64_t{1} << bits_of(dtype));
  const double offset = is_signed_integer(dtype) ? span / 2 : 0;
  return mod(x + offset, span) - offset;
}

bool takes(const AtenOp& op, std::string_view parameter) {
  // These only say what the declared result says too.
  constexpr std::array kAboutResult = {"dtype",         "layout",       "device",   "pin_memory",
                                       "memory_format", "non_blocking", "dim_order"};
  return std::ranges::count(kAboutResult, parameter) > 0 ||
         std::ranges::count(split(op.parameters, ' '), parameter) > 0;
}

AtenTarget find_aten_op(std::string_view name) {
  if (const AtenOp* op = lookup(name)) {
    return {op};
  }
  if (constexpr std::string_view kCopy = "_copy"; name.ends_with(kCopy)) {
    return {lookup(name.substr(0, name.size() - kCopy.size())), false, true};
  }
  if (constexpr std::string_view kAssigning = "aten::__i"; name.starts_with(kAssigning)) {
    return {lookup(fmt::format("aten::__{}", name.substr(kAssigning.size()))), true};
  }
  const AtenOp* op = name.ends_with('_') ? lookup(name.substr(0, name.size() - 1)) : nullptr;
  // `squeeze_` and its kin change a tensor's shape, not its elements.
  return {op, op != nullptr && op->aliasing != Aliasing::Views};
}

std::vector<std::string> aten_op_names() {
  std::vector<std::string> names;
  for (const auto& entry : table()) {
    names.push_back(entry.first);
  }
  return names;
}

std::vector<std::string_view> parameters_for(const AtenOp& op, size_t count) {
  for (const std::string_view overload : split(op.parameters, '|')) {
    if (std::vector<std::string_view> names = split(overload, ' '); names.size() == count) {
      return names;
    }
  }
  fail("Aneroid knows no form of it with {}", counted(static_cast<int64_t>(count), "argument"));
}

Vars lower_call(const AtenOp& op, const AtenCall& call) {
  for (const auto& [name, given] : call.arguments) {
    require(given.kind == Arg::Kind::None || takes(op, name), "its parameter `{}` is not supported",
            name);
  }
  Vars values = op.lower(call).values;
  values.erase(values.begin() + std::min(std::ssize(values), std::ssize(call.results)),
               values.end());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = conformed(op, call, values[i], call.results[i]);
  }
  return values;
}

}  // namespace aneroid::lower
