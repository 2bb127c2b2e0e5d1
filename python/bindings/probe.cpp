#include "tasks/probe.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/without_gil.h"
#include "tasks/destinations.h"

namespace aneroid::python {

void bind_probe(nb::module_& module) {
  nb::class_<FunctionSite>(module, "FunctionSite").def_ro("name", &FunctionSite::name);
  nb::class_<ProbedFunction>(module, "ProbedFunction")
      .def_ro("site", &ProbedFunction::site)
      .def_ro("inputs", &ProbedFunction::inputs);
  module.def("probe_functions", probe_functions, WithoutGil());
  module.def("probe_values", probe_values);
  module.def("write_probe", write_probe, WithoutGil());
  module.def(
      "write_recording",
      [](const Path& output, const std::string& text) {
        write_output(output, FileKind::Recording, Content(text));
      },
      WithoutGil());
  module.def("judge_outputs", judge_outputs, WithoutGil());
}

}  // namespace aneroid::python
