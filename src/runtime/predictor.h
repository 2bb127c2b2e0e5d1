#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "ir/feature_index.h"
#include "ir/program.h"
#include "runtime/session.h"

namespace aneroid {

/// Runs a Core ML model as an app does: by feature name, with Core ML's checks on the inputs.
class Predictor {
 public:
  /// `program` must outlive the predictor. An empty `function` means the default one. Throws an
  /// Error if the model, or a stage of it, is not an ML Program or lacks its weights.
  explicit Predictor(const Program& program, std::string_view function = {},
                     const SessionOptions& options = {});

  const Signature& signature() const { return *signature_; }
  /// The input called `name`, or null.
  const Feature* input(std::string_view name) const { return inputs_.find(name); }

  /// Runs one step, keeping state for the next. An image is a tensor [1, channels, height, width]
  /// in the feature's own channel order. A class label is a scalar tensor.
  NamedValues predict(const NamedValues& inputs);

  void reset_state();
  Tensor read_state(std::string_view name) const;
  void write_state(std::string_view name, const Tensor& value);

  /// The states of one sequence of steps, for each stage. Empty means zeros.
  using States = std::vector<Session::States>;
  /// Exchanges the predictor's states with `other`.
  void swap_states(States& other);

 private:
  struct Stage {
    const Function* function;
    Session session;
    FeatureIndex inputs;
  };

  void add_stages(const Program& program, std::string_view function, const SessionOptions& options);
  size_t stage_with_state(std::string_view name) const;

  const Signature* signature_;
  FeatureIndex inputs_;
  std::vector<Stage> stages_;
};

}  // namespace aneroid
