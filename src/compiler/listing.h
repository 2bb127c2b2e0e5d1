#pragma once

#include "compiler/options.h"
#include "passes/legalize.h"

// What the compiler tells of its work.
namespace aneroid::compiler {

/// If the options ask for it, prints the function as MIL with its named sizes, and throws an Error
/// that names `pass` if the verifier finds a problem.
void show_pass(const CompileOptions& options, std::string_view pass, const Function& function);
void show_pass(const CompileOptions& options, std::string_view pass, const Model& model);

/// Notes in `report` what a caller should know of how `function` became `legal`.
void describe_choices(CompiledMethod& report, const Function& function,
                      const passes::PrecisionPlan& plan, const lower::LoweredProgram& legal);

/// The same for the inputs of `program`.
void describe_inputs(CompiledMethod& report, const lower::LoweredProgram& program, bool is_package);

}  // namespace aneroid::compiler
