#include "passes/flexible_inputs.h"

#include <algorithm>
#include <unordered_map>

#include "passes/size_conditions.h"
#include "support/error.h"

namespace aneroid::passes {
namespace {

using lower::Port;

/// The value of each symbol at each position in the lists.
std::vector<torch::SizeRanges> solve_symbols(const std::vector<Port>& inputs,
                                             const EnumeratedShapes& listed) {
  std::vector<torch::SizeRanges> positions;
  const Port* first = nullptr;
  for (const Port& port : inputs) {
    const auto shapes = listed.find(port.name);
    if (shapes == listed.end() || port.host.tensor.dynamism == HostTensor::Dynamism::Static) {
      continue;
    }
    first = first != nullptr ? first : &port;
    require(first == &port || shapes->second.size() == positions.size(),
            "`{}` has {} shapes and `{}` has {}; Core ML pairs them by position, so list as many "
            "for each",
            first->name, positions.size(), port.name, shapes->second.size());
    positions.resize(shapes->second.size());
    for (size_t at = 0; at < positions.size(); ++at) {
      const Shape& shape = shapes->second[at];
      const Feature ranged{.ranges = port.ranges};
      require(ranged.accepts(shape), "`{}` cannot have the shape {}; it was exported for {}",
              port.name, to_string(shape), ranged.allowed_shapes());
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (const auto symbol = port.formulas[axis].solve(shape[axis])) {
          positions[at].try_emplace(symbol->first, SizeRange{symbol->second, symbol->second});
        }
      }
    }
  }
  return positions;
}

std::vector<Shape> shapes_at(const Port& port, const std::vector<torch::SizeRanges>& positions) {
  std::vector<Shape> shapes;
  for (const torch::SizeRanges& symbols : positions) {
    Shape& shape = shapes.emplace_back();
    for (const torch::SizeFormula& formula : port.formulas) {
      const SizeRange range = formula.range(symbols);
      require(range.lower == range.upper,
              "`{0}` has a dynamic size of its own, and Core ML cannot mix a range with enumerated "
              "shapes; list the shapes of `{0}` too",
              port.name);
      shape.push_back(range.lower);
    }
  }
  return shapes;
}

void require_as_listed(const Port& port, const std::vector<Shape>& shapes,
                       const EnumeratedShapes& listed) {
  const auto given = listed.find(port.name);
  for (size_t at = 0; given != listed.end() && at < shapes.size(); ++at) {
    require(given->second[at] == shapes[at],
            "shape {} of `{}` is {}, but the sizes that were exported as equal make it {}", at + 1,
            port.name, to_string(given->second[at]), to_string(shapes[at]));
  }
}

/// Where the example is among the listed shapes, that position; else the first.
size_t default_position(const std::vector<Port>& inputs,
                        const std::vector<torch::SizeRanges>& positions) {
  for (size_t at = 0; at < positions.size(); ++at) {
    if (std::ranges::all_of(inputs, [&](const Port& port) {
          return port.input < 0 || shapes_at(port, {positions[at]})[0] == port.example_shape;
        })) {
      return at;
    }
  }
  return 0;
}

}  // namespace

void describe_flexible_inputs(lower::LoweredProgram& program, const EnumeratedShapes& listed) {
  Function& function = program.function;
  std::unordered_map<std::string_view, Feature*> features;
  for (Feature& feature : function.signature.inputs) {
    features[feature.name] = &feature;
  }
  std::vector<torch::SizeRanges> positions = solve_symbols(program.inputs, listed);
  enforce_conditions(program, positions);
  const size_t usual = default_position(program.inputs, positions);
  int enumerated = 0;
  for (const Port& port : program.inputs) {
    if (port.input < 0 || function[function.inputs[port.input]].type.is_static()) {
      continue;
    }
    Feature& feature = *features.at(function[function.inputs[port.input]].name);
    if (!positions.empty()) {
      feature.enumerated = shapes_at(port, positions);
      require_as_listed(port, feature.enumerated, listed);
      feature.shape = feature.enumerated[usual];
      require(++enumerated == 1 || function.opset() >= Opset::Ios18,
              "`{}` would be the second input with enumerated shapes, which needs iOS 18",
              port.name);
      continue;
    }
    feature.shape = port.example_shape;
    feature.ranges = port.ranges;
    for (SizeRange& range : feature.ranges) {
      // An ML Program must have a bound, and this is the one that coremltools writes.
      range.upper = range.upper == kUnknown ? INT32_MAX : range.upper;
    }
  }
}

}  // namespace aneroid::passes
