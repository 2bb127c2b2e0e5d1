#include "bindings/bindings.h"
#include "bindings/without_gil.h"
#include "ir/core_ml_facts.h"
#include "support/error.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  module.attr("version") = ANEROID_VERSION;
  module.attr("MAX_RANK") = aneroid::kMaxCoreMlRank;
  module.attr("STATE_ROW") = aneroid::kStateRow;

  const nb::exception<aneroid::Error> error(module, "Error", PyExc_ValueError);
  aneroid::python::prepare_releasing_gil();
  aneroid::python::bind_predictor(module);
  aneroid::python::bind_probe(module);
  aneroid::python::bind_tasks(module);
  aneroid::python::bind_model_tasks(module);
  aneroid::python::bind_compiling(module);
  aneroid::python::bind_delegate(module);
  aneroid::python::bind_program(module);
}
