#include "support/python.h"

#include <unistd.h>

#include <climits>
#include <cstdint>
#include <filesystem>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace aneroid {
namespace {

// The current folder may be a downloaded checkpoint, so nothing is imported from it.
constexpr const char* kLauncher = R"(import importlib.util, runpy, sys
home, name = sys.argv.pop(1), sys.argv.pop(1)
sys.path = [folder for folder in sys.path if folder]
sys.path[:0] = [home] if home and home not in sys.path else []
if importlib.util.find_spec("aneroid") is None:
    extra = "coreai" if name == "core_ai" else "export"
    print(f"aneroid: this needs Aneroid's Python package, which {sys.executable} lacks; "
          f"in a checkout, run: pip install '.[{extra}]'", file=sys.stderr)
    sys.exit(2)
runpy.run_module(f"aneroid.{name}", run_name="__main__", alter_sys=True)
)";

struct NamedPython {
  std::string interpreter;
  std::string folder;
};

NamedPython& named_python() {
  static NamedPython python;
  return python;
}

std::filesystem::path own_folder() {
#ifdef __APPLE__
  std::string path(PATH_MAX, '\0');
  uint32_t size = PATH_MAX;
  _NSGetExecutablePath(path.data(), &size);
#else
  const std::string path = "/proc/self/exe";
#endif
  std::error_code ignored;
  return std::filesystem::canonical(path.c_str(), ignored).parent_path();
}

/// Where the environment that the command was installed into has its programs. auditwheel moves the
/// command from there to PREFIX/lib/python3.N/site-packages/aneroid.scripts.
std::filesystem::path environment_programs() {
  const std::filesystem::path own = own_folder();
  return own.filename() == "aneroid.scripts" ? (own / "../../../../bin").lexically_normal() : own;
}

}  // namespace

void use_python(std::string interpreter, std::string folder) {
  named_python() = {std::move(interpreter), std::move(folder)};
}

std::vector<std::string> python_command(const std::string& name) {
  std::string interpreter = named_python().interpreter;
  if (interpreter.empty()) {
    // The environment that the command was installed into comes first, active or not.
    interpreter = environment_programs() / "python3";
    interpreter = ::access(interpreter.c_str(), X_OK) == 0 ? interpreter : "python3";
  }
  return {interpreter, "-c", kLauncher, named_python().folder, name};
}

}  // namespace aneroid
