#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "report/check_report.h"
#include "report/explain.h"
#include "report/inspect_report.h"
#include "support/text.h"
#include "tasks/extract.h"
#include "tasks/open.h"

namespace aneroid::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <typename Report>
nb::class_<Report> bind_report(nb::module_& module, const char* name) {
  return nb::class_<Report>(module, name)
      .def("json", [](const Report& report) { return to_json(report); })
      .def("text", [](const Report& report) { return to_text(report); });
}

}  // namespace

void bind_tasks(nb::module_& module) {
  nb::class_<Model>(module, "Model").def_ro("format", &Model::format);
  nb::class_<TargetNames>(module, "Target").def(nb::init<std::string, std::string, std::string>());
  bind_report<CheckReport>(module, "CheckReport");
  bind_report<InspectReport>(module, "InspectReport");

  module.def("open_model", open_model, WithoutGil());
  module.def("check", [](const Model& model, const TargetNames& target, const std::vector<std::string>& silenced) {
    return check(model, {.target = target, .silenced = silenced});
  }, WithoutGil());
  module.def("inspect", inspect, WithoutGil());
  module.def("mil_listing", [](const Model& model) { return printable(mil_listing(model)); }, WithoutGil());
  module.def("extract", extract, WithoutGil());
  module.def("explain", [](std::string_view rule) { return explain(rule); });
}

}  // namespace aneroid::python
