#pragma once

#include <string>
#include <vector>

#include "tasks/verify.h"

// What comparing a model under Core ML itself needs of Aneroid. aneroid.device does the running.

namespace aneroid {

/// One Core ML function of a model, and what it is given in each step.
struct ProbedFunction {
  FunctionSite site;
  Steps inputs;
};

/// Runs each method, `method` on `inputs` if there are any and the rest on generated ones.
std::vector<ProbedFunction> probe_functions(const Model& model, const std::string& method,
                                            const Steps& inputs);

/// The op and the name of each value that `write_probe` can add as an output, in order.
std::vector<std::pair<std::string, std::string>> probe_values(const Model& model,
                                                              const FunctionSite& site);

/// Writes the function alone as a package that also gives `values`, after its own outputs.
void write_probe(const Model& model, const FunctionSite& site,
                 const std::vector<std::string>& values, const Path& output);

/// Judges `outputs`, which another runtime gave for `inputs`, by what the model gives in fp32.
VerifyReport judge_outputs(const Model& model, const Steps& inputs, const Steps& outputs);

}  // namespace aneroid
