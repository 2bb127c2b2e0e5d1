// A read-only view of Core ML programs, for the writer that has to be in Python.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "formats/coreml/about.h"
#include "support/python.h"

namespace aneroid::python {
namespace {

std::vector<int> numbers_of(const std::vector<ValueId>& ids) {
  std::vector<int> numbers;
  std::ranges::transform(ids, std::back_inserter(numbers),
                         [](ValueId id) { return static_cast<int>(id); });
  return numbers;
}

nb::object constant_of(const Value& value) {
  const Tensor& tensor = value.literal->tensor;
  if (tensor.dtype() == DType::String) {
    return nb::cast(tensor.strings().at(0));
  }
  return to_numpy(bits_of(tensor.dtype()) < 8 && tensor.dtype() != DType::Bool
                      ? Tensor(DType::U8, {tensor.byte_size()}, tensor.bytes())
                      : tensor);
}

}  // namespace

void bind_program(nb::module_& module) {
  module.def("use_python", use_python);
  nb::class_<Value>(module, "MilValue")
      .def_ro("name", &Value::name)
      .def_prop_ro("dtype", [](const Value& value) { return name_of(value.type.dtype); })
      .def_prop_ro("shape", [](const Value& value) { return value.type.shape; })
      .def_prop_ro("is_constant", [](const Value& value) { return value.literal != nullptr; })
      .def("constant", constant_of, "A string or an array. Elements under 8 bits stay packed.");
  nb::class_<Block>(module, "MilBlock")
      .def_prop_ro("inputs", [](const Block& block) { return numbers_of(block.inputs); })
      .def_prop_ro("outputs", [](const Block& block) { return numbers_of(block.outputs); })
      .def_ro("ops", &Block::ops);
  nb::class_<Op>(module, "MilOp")
      .def_ro("type", &Op::type)
      .def_ro("blocks", &Op::blocks)
      .def_prop_ro("outputs", [](const Op& op) { return numbers_of(op.outputs); })
      .def_prop_ro("inputs",
                   [](const Op& op) {
                     std::map<std::string, std::vector<int>> inputs;
                     for (const Argument& argument : op.inputs) {
                       inputs[argument.name] = numbers_of(argument.values);
                     }
                     return inputs;
                   })
      .def_prop_ro("source", [](const Op& op) {
        return op.source ? std::optional(std::pair(op.source->file, op.source->line))
                         : std::nullopt;
      });
  nb::class_<Function>(module, "MilFunction")
      .def_ro("name", &Function::name)
      .def_ro("body", &Function::body)
      .def_ro("values", &Function::values)
      .def_prop_ro("inputs", [](const Function& function) { return numbers_of(function.inputs); })
      .def_prop_ro("enumerated_shapes", [](const Function& function) {
        std::map<std::string, std::vector<Shape>> shapes;
        for (const Feature& feature : function.signature.inputs) {
          if (!feature.enumerated.empty()) {
            shapes[feature.name] = feature.enumerated;
          }
        }
        return shapes;
      });
  module.def("functions_of", [](const Model& model) { return model.programs.at(0).functions; });
  module.def("metadata_of", [](const Model& model) { return coreml::about(model.programs.at(0)); });
}

}  // namespace aneroid::python
