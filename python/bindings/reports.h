#pragma once

#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "bindings/without_gil.h"
#include "report/check_report.h"
#include "report/inspect_report.h"
#include "report/task_reports.h"

namespace aneroid::python {

template <typename Report>
nb::class_<Report> bind_report(nb::module_& module, const char* name) {
  return nb::class_<Report>(module, name)
      .def("json", [](const Report& report) { return to_json(report); })
      .def("text", [](const Report& report) { return to_text(report); });
}

}  // namespace aneroid::python
