#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/reports.h"
#include "report/check_report.h"
#include "report/explain.h"
#include "report/inspect_report.h"
#include "support/text.h"
#include "tasks/check_request.h"
#include "tasks/destinations.h"
#include "tasks/extract.h"
#include "tasks/open.h"

namespace aneroid::python {
namespace {

/// Kept whole, so that Python does not copy the reports into a list.
struct Reports : std::vector<CheckReport> {};

void bind_check(nb::module_& module) {
  nb::class_<CheckRequest>(module, "CheckRequest")
      .def(nb::init<>())
      .def_rw("models", &CheckRequest::models)
      .def_rw("devices", &CheckRequest::devices)
      .def_rw("os", &CheckRequest::os)
      .def_rw("units", &CheckRequest::units)
      .def_rw("ignore", &CheckRequest::ignore)
      .def_rw("fail_on", &CheckRequest::fail_on)
      .def_rw("budget_ms", &CheckRequest::budget_ms, nb::arg().none())
      .def_rw("source", &CheckRequest::source)
      .def_rw("config", &CheckRequest::config)
      .def_rw("plan", &CheckRequest::plan)
      .def_rw("baseline", &CheckRequest::baseline)
      .def_rw("write_baseline", &CheckRequest::write_baseline);
  bind_report<CheckReport>(module, "CheckReport")
      .def("sarif", [](const CheckReport& report) { return to_sarif({&report, 1}); })
      .def("html", [](const CheckReport& report) { return to_html({&report, 1}); });
  bind_report<Reports>(module, "Comparison")
      .def("sarif", [](const Reports& reports) { return to_sarif(reports); })
      .def("html", [](const Reports& reports) { return to_html(reports); })
      .def("__len__", [](const Reports& reports) { return reports.size(); })
      .def(
          "at",
          [](const Reports& reports, size_t i) -> const CheckReport& { return reports.at(i); },
          nb::rv_policy::reference_internal);
  module.def(
      "check", [](const CheckRequest& request) { return Reports{check_all(request)}; },
      WithoutGil());
}

}  // namespace

void bind_tasks(nb::module_& module) {
  nb::class_<Model>(module, "Model").def_ro("format", &Model::format);
  nb::class_<TargetNames>(module, "Target").def(nb::init<std::string, std::string, std::string>());
  bind_report<InspectReport>(module, "InspectReport");

  module.def("open_model", open_model, WithoutGil());
  bind_check(module);
  module.def("inspect", inspect, WithoutGil());
  module.def(
      "mil_listing", [](const Model& model) { return printable_lines(mil_listing(model)); },
      WithoutGil());
  module.def("extract", extract, WithoutGil());
  module.def("extract_function", extract_function, WithoutGil());
  module.def("require_plan_output", [](const Model& model, const Path& output) {
    Destinations destinations;
    destinations.protect(model);
    destinations.add(output, FileKind::Plan);
  });
  module.def(
      "write_plan",
      [](const Path& output, const std::string& text) {
        write_output(output, FileKind::Plan, Content(text));
      },
      WithoutGil());
  module.def("explain", [](std::string_view rule) { return explain(rule); });
}

}  // namespace aneroid::python
