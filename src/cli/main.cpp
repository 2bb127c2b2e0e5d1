#include <csignal>
#include <cstdio>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "cli/commands.h"
#include "cli/python_commands.h"
#include "support/error.h"
#include "support/text.h"

namespace {

using namespace aneroid;
using namespace aneroid::cli;

ExitCode report(ExitCode code, const std::string& message) {
  std::fputs(("aneroid: " + message + "\n").c_str(), stderr);
  return code;
}

}  // namespace

int main(int argc, char** argv) {
  // A write past the limit on file sizes then fails as one to a full disk does, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Merging glibc's fast bins takes a fifth of the time on a long program, and more as it grows.
  mallopt(M_MXFAST, 0);
#endif
  std::string model;
  try {
    hand_over_to_python({argv, static_cast<size_t>(argc)});
    const std::optional<Arguments> given = parse_arguments(argc, argv);
    model = given ? printable(given->model + join(given->sources)) : "";
    return given ? run_command(*given) : kFine;
  } catch (const Error& error) {
    return report(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return report(kBadInput, model + ": it needs more memory than this machine has");
  } catch (const std::exception& error) {
    return report(
        kBug, model + ": this is a bug in Aneroid; please report it: " + printable(error.what()));
  }
}
