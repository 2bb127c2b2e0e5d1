#pragma once

#include <string>
#include <vector>

// Some work is Python's, since it needs libraries that only Python has.
namespace aneroid {

/// Names the interpreter, and the folder that holds Aneroid's package. The package calls this, so
/// that its child processes are like itself.
void use_python(std::string interpreter, std::string folder);

/// The command that runs the module `aneroid.NAME`. Unless one was named, its interpreter is the
/// one of the environment that this program is in, or else the first on the PATH.
std::vector<std::string> python_command(const std::string& name);

}  // namespace aneroid
