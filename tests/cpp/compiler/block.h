#pragma once

#include "compiler/options.h"
#include "host/samples.h"

namespace aneroid {

/// `relu(linear(x, w))` as `torch.export` has it, with 1 to 16 rows, and one step of inputs.
inline Source block_source() {
  using torch::Argument;
  const auto name = [](const char* text) { return Argument{Argument::Kind::Name, text}; };
  const torch::SizeFormula rows = torch::SizeFormula::parse("Symbol('s0', integer=True)");
  const torch::SizeFormula width(64);
  const torch::ValueInfo matrix{.type = {DType::F32, {kUnknown, 64}},
                                .example_shape = {4, 64},
                                .strides = {64, 1},
                                .formulas = {rows, width}};
  const torch::ValueInfo weight{.type = {DType::F32, {64, 64}},
                                .example_shape = {64, 64},
                                .strides = {64, 1},
                                .formulas = {width, width}};
  const torch::ExportedProgram program{
      .graph = {.inputs = {name("w"), name("x")},
                .nodes = {{"aten::linear",
                           {{"input", name("x")}, {"weight", name("w")}},
                           {name("h")},
                           SourceLine{"block.py", 7},
                           "mlp.0"},
                          {"aten::relu",
                           {{"self", name("h")}},
                           {name("y")},
                           SourceLine{"block.py", 8},
                           "mlp.1"}},
                .outputs = {name("y")},
                .values = {{"w", weight}, {"x", matrix}, {"h", matrix}, {"y", matrix}}},
      .inputs = {{"mlp.0.weight", random_tensor(weight.type, 1, 0)}, {}},
      .outputs = {{}},
      .ranges = {{"s0", {2, 16}}}};
  return {.path = "block.pt2",
          .program = std::make_shared<const torch::ExportedProgram>(program),
          .inputs = {
              {.origin = "a step", .arrays = {{"x", random_tensor({DType::F32, {3, 64}}, 2, 0)}}}}};
}

}  // namespace aneroid
