#include "bindings/bindings.h"
#include "support/error.h"
#include "support/text.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  module.attr("version") = ANEROID_VERSION;

  const nb::exception<aneroid::Error> error(module, "Error", PyExc_ValueError);
  // A message may quote a name from a damaged file, which need not be UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const aneroid::Error& caught) {
          PyErr_SetString(static_cast<PyObject*>(type), aneroid::printable(caught.what()).c_str());
        }
      },
      error.ptr());

  aneroid::python::bind_predictor(module);
  aneroid::python::bind_tasks(module);
  aneroid::python::bind_model_tasks(module);
  aneroid::python::bind_delegate(module);
}
