#pragma once

#include "cli/arguments.h"

namespace aneroid::cli {

enum ExitCode : uint8_t { kFine = 0, kFound = 1, kBadInput = 2, kBug = 3 };

/// Does what the command line asks, and prints the result.
ExitCode run_command(const Arguments& given);

}  // namespace aneroid::cli
