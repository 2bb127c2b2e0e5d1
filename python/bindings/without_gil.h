#pragma once

#include <nanobind/nanobind.h>

#include "support/interruption.h"

namespace aneroid::python {

/// Lets other Python threads run for as long as it lives. Unlike nanobind's own, it lets Ctrl-C
/// stop the work, and a daemon thread may be inside it when Python exits.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  bool should_stop();

  Interruptible interruptible_;
  PyThreadState* thread_ = nullptr;
  bool has_raised_ = false;
};

using WithoutGil = nanobind::call_guard<ReleasedGil>;

/// Sets up what ReleasedGil needs of the interpreter: once, when the module is imported.
void prepare_releasing_gil();

}  // namespace aneroid::python
