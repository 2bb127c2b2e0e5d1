#include "bindings/without_gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace aneroid::python {
namespace {

namespace nb = nanobind;

/// How many threads are at work without the GIL.
std::atomic<int> working = 0;
std::atomic<bool> is_exiting = false;
thread_local bool is_exiting_thread = false;

bool is_left_behind() {
  return is_exiting && !is_exiting_thread;
}

/// Before 3.14, an exiting Python ends a thread that asks for the GIL by unwinding its stack, which
/// aborts the process at the first destructor. This stops the thread where it is, as 3.14 does.
[[gnu::noinline]] void take_gil(PyThreadState* thread) {
  struct Stop {
    bool is_unwinding = true;
    ~Stop() {
      if (is_unwinding) {
        for (;;) {
          ::pause();
        }
      }
    }
  } stop;
  PyEval_RestoreThread(thread);
  stop.is_unwinding = false;
}

/// Daemon threads have to be out of the library before its static objects are destroyed.
void stop_other_threads() {
  is_exiting_thread = true;
  is_exiting = true;
  const nb::gil_scoped_release released;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (working > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

ReleasedGil::ReleasedGil() : interruptible_([this] { return should_stop(); }) {
  if (is_left_behind()) {
    throw Interrupted();
  }
  ++working;
  thread_ = PyEval_SaveThread();
}

ReleasedGil::~ReleasedGil() {
  --working;
  take_gil(thread_);
}

bool ReleasedGil::should_stop() {
  if (has_raised_ || is_left_behind()) {
    return true;
  }
  take_gil(thread_);
  has_raised_ = PyErr_CheckSignals() != 0;
  thread_ = PyEval_SaveThread();
  return has_raised_;
}

void prepare_releasing_gil() {
  // What a daemon thread holds is never freed.
  nb::set_leak_warnings(false);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_other_threads));
  ::pthread_atfork(nullptr, nullptr, [] { working = 0; });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Interrupted&) {
      // Either a signal's handler has raised, or Python is exiting and the thread ends quietly.
      if (PyErr_Occurred() == nullptr) {
        PyErr_SetNone(PyExc_SystemExit);
      }
    }
  });
}

}  // namespace aneroid::python
