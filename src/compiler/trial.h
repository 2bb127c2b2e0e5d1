#pragma once

#include <optional>

#include "compiler/pipeline.h"
#include "verdict/judge.h"

namespace aneroid::compiler {

/// The inputs that a source without any is run on. They keep to the shapes that the file will take.
Steps generated_inputs(const Source& source, const CompileOptions& options);

/// The source's inputs, with what its module takes in the place of each photo.
Steps module_inputs(const Source& source, const Steps& steps, const CompileOptions& options);

/// One job's inputs and right outputs, and the judging of what is built from it.
class Trial {
 public:
  /// Runs the source, and fits the job to what that shows. Both arguments must outlive it.
  Trial(Job& job, const Settings& settings);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  /// Judges the job's method in `written`, and puts the verdict in the job's report.
  void judge(const Model& written);

  /// Judges the same method in `asset`, which was made from `written`, by Apple's runtime. It gets
  /// as many steps as fit in `seconds`.
  CoreAiRun judge_in_core_ai(const Model& written, const std::vector<KeptBuffer>& buffers,
                             const Path& asset, double seconds);

  /// If the last verdict could be better, looks for the cheapest change to the job that makes it
  /// so. Returns whether it made one.
  bool improve();
  bool may_improve() const { return (!is_good_ || may_widen_) && settings_.is_half; }

 private:
  Model as_module(const Model& built) const;
  RunOptions run_options(Numerics numerics) const;
  RunOptions verdict_options() const;
  bool agrees_on(const std::set<int>& steps, const Model& model,
                 const std::vector<Outputs>& given) const;
  /// How the arithmetic alone compares: compressed weights are the same on both sides.
  Agreements arithmetic_of(const Model& model, const std::vector<Outputs>& given) const;
  bool is_good(const Agreements& arithmetic) const;
  bool is_good_now();
  /// The changes that leave every layer in fp16.
  bool mend_in_place();
  bool keep_fewest_exact();
  bool widen_all();
  Agreements with_compression(Agreements arithmetic, const Model& model,
                              const std::vector<Outputs>& given);
  void excuse_unless_wrong_in_fp32(Agreements& agreements) const;

  Job& job_;
  const Settings& settings_;
  Steps steps_;
  Model source_;
  std::optional<Judge> arithmetic_;
  /// For compressed weights, the judge that holds the result to the source.
  std::optional<Judge> compression_;
  bool is_good_ = true;
  /// Whether fp16 changes the results, and buys no time on the Neural Engine in return.
  bool may_widen_ = false;
};

}  // namespace aneroid::compiler
