#pragma once

#include "host/runner.h"

namespace aneroid {

/// Writes each step's outputs to its file, all of the files or none: an .npz of `output_0` and so
/// on, or an .npy of a lone output. Where the model has those very `names` in another order, each
/// output goes under its own.
void write_outputs(const std::vector<Outputs>& steps, const std::vector<Path>& files,
                   const std::vector<std::string>& names = {});

/// Runs the steps and writes their outputs, having first made sure that no file would be lost.
void run_to_files(const Model& model, const Steps& steps, const std::vector<Path>& files,
                  const RunOptions& options = {});

}  // namespace aneroid
