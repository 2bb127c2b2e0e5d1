#include "tasks/run.h"

#include <algorithm>
#include <map>

#include "support/interruption.h"
#include "support/signal_cleanup.h"
#include "tasks/destinations.h"

namespace aneroid {
namespace {

void add_array_files(Destinations& destinations, const std::vector<Path>& files) {
  for (const Path& file : files) {
    require(!file.empty(), "an output has no name");
    destinations.add(file, FileKind::Arrays);
  }
}

Content array_file(const Path& file, const Outputs& outputs,
                   const std::vector<std::string>& names) {
  if (file.extension() == ".npy") {
    require(outputs.size() == 1, "a .npy holds one array, and there are {}; name it .npz",
            outputs.size());
    return write_npy(outputs[0]);
  }
  StepData step;
  for (const Tensor& output : outputs) {
    step.arrays.emplace_back(fmt::format("output_{}", step.arrays.size()), output);
  }
  // Each key has to be read back as the output that it was written for.
  const std::vector<size_t> matches = match_outputs(step, names);
  for (size_t i = 0; i < matches.size() && names.size() == outputs.size(); ++i) {
    step.arrays[i].second = outputs[matches[i]];
  }
  return write_npz(step.arrays);
}

}  // namespace

void write_outputs(const std::vector<Outputs>& steps, const std::vector<Path>& files,
                   const std::vector<std::string>& names) {
  ANEROID_ASSERT(steps.size() == files.size());
  Destinations destinations;
  add_array_files(destinations, files);
  std::map<Path, TemporaryFolder> staging;
  std::vector<Path> staged;
  for (size_t i = 0; i < files.size(); ++i) {
    with_context(files[i].string() + ": cannot write", [&] {
      const Path folder = followed(files[i]).parent_path();
      staged.push_back(staging.try_emplace(folder, folder / ".aneroid").first->second.path() /
                       std::to_string(i));
      write_file(staged.back(), array_file(files[i], steps[i], names));
    });
  }
  Interruptible::poll_now();
  const auto deferred = defer_signals();
  for (size_t i = 0; i < files.size(); ++i) {
    move_into_place(staged[i], files[i]);
  }
}

void run_to_files(const Model& model, const Steps& steps, const std::vector<Path>& files,
                  const RunOptions& options) {
  require(steps.size() == files.size(),
          "give one file to --outputs for each of the {} given to --inputs", steps.size());
  Destinations destinations;
  destinations.protect(model);
  for (const StepData& step : steps) {
    destinations.protect(step.file);
  }
  add_array_files(destinations, files);
  Runner runner(model, options);
  std::vector<Outputs> outputs;
  outputs.reserve(steps.size());
  for (const StepData& step : steps) {
    outputs.push_back(runner.run(step));
  }
  write_outputs(outputs, files, runner.output_names());
}

}  // namespace aneroid
