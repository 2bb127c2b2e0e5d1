#include "cli/python_commands.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "support/error.h"

namespace aneroid::cli {
namespace {

// The current folder may be a downloaded checkpoint, so nothing is imported from it.
constexpr const char* kLauncher = R"(import importlib.util, runpy, sys
sys.path = [folder for folder in sys.path if folder]
name = sys.argv.pop(1)
if importlib.util.find_spec("aneroid") is None:
    print(f"aneroid: `{name}` needs Aneroid's Python package, which {sys.executable} lacks; "
          "in a checkout, run: pip install '.[export]'", file=sys.stderr)
    sys.exit(2)
runpy.run_module(f"aneroid.{name}", run_name="__main__", alter_sys=True)
)";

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

}  // namespace

void hand_over_to_python(std::span<char*> words) {
  if (words.size() < 2 ||
      std::ranges::count(kPythonCommands, words[1], &PythonCommand::name) == 0) {
    return;
  }
  // The environment that the command was installed into comes first, active or not.
  for (const std::string& python : {(own_folder() / "python3").string(), std::string("python3")}) {
    std::vector<const char*> line = {python.c_str(), "-c", kLauncher};
    line.insert(line.end(), words.begin() + 1, words.end());
    line.push_back(nullptr);
    ::execvp(python.c_str(), const_cast<char* const*>(line.data()));
  }
  fail("`{}` needs Python, and there is no python3 on the PATH", words[1]);
}

}  // namespace aneroid::cli
