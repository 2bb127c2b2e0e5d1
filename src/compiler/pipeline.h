#pragma once

#include "ane/speedup.h"
#include "compiler/settings.h"
#include "host/core_ai.h"
#include "rules/repairing.h"

namespace aneroid::compiler {

/// One source on its way to being a method.
struct Job {
  const Source* source;
  /// In fp32 and int64.
  lower::LoweredProgram program;
  /// What the choice of precision goes by.
  std::optional<ObservedRanges> ranges;
  std::set<ValueId> exact_results;
  CompiledMethod report;
  /// The only inputs to judge on, and further ones to measure ranges on. Empty means all.
  std::set<int> judged_steps;
  std::set<int> extreme_steps;
  /// Whether its weights were fitted to the very inputs that it is judged on.
  bool has_nothing_held_out = false;
};

struct Built {
  Model model;
  /// Those that were made, and those that failed although they were needed.
  std::vector<RepairAttempt> repairs;
  std::vector<Speedup> speedups;
  /// For Core AI.
  std::vector<KeptBuffer> buffers;
};

/// The passes that come before compression (compression.h) and the choice of precision.
std::vector<Job> prepare(const std::vector<Source>& sources, const Settings& settings);

std::vector<Job> with_role(std::vector<Job> jobs, Source::Role role);

/// Runs the job's program on `steps`, and fits it to how large its values get.
void fit_to_ranges(Job& job, const Steps& steps, const Settings& settings);

/// The rest, which may be run again with other choices.
Built build(std::span<Job> jobs, const Settings& settings);

/// The job's program as it stands, as a model that can be run.
Model prepared_model(const Job& job);

/// Turns what was built into a package, and returns the host that could call it.
std::optional<Host> make_package(Built& built, const Settings& settings);

}  // namespace aneroid::compiler
