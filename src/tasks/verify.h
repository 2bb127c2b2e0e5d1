#pragma once

#include <optional>
#include <string>

#include "support/progress.h"
#include "verdict/agreement.h"
#include "verdict/cause.h"

namespace aneroid {

struct VerifyOptions {
  /// Generated if there are none and there is a reference.
  Steps inputs;
  /// In step with the inputs. If there are none, the reference gives them.
  Steps expected;
  /// Another model that computes the same, or its PyTorch source. Must outlive the call.
  const Model* reference = nullptr;
  Tolerance tolerance;
  /// With no method, all that both models have are compared. Its `numerics` are what
  /// `verdict_numerics` gives, if they are left as they are and `keeps_numerics` is not set.
  RunOptions run;
  Progress progress;
  bool keeps_numerics = false;
  /// Whether the inputs were made by `verify_inputs`, and the expected outputs by PyTorch.
  bool has_generated_inputs = false;
  bool is_judged_by_pytorch = false;
};

struct VerifyReport {
  std::string path;
  /// The reference's path, or empty.
  std::string reference;
  Tolerance tolerance;
  int steps = 0;
  bool has_generated_inputs = false;
  Agreements outputs;
  /// Why the model would fail on a device before giving outputs; empty if it would not.
  std::string fault;
  std::optional<Cause> cause;
  /// What gave the expected outputs: the reference's path, "PyTorch" or "the expected outputs".
  std::string compared_with;
  /// Of a model with several, those that were compared. Only the last can have failed to agree.
  std::vector<std::string> methods;
  std::vector<std::string> left_out;
  /// Whether it was held to what compression may cost.
  bool is_compressed = false;
  /// Why no comparison could prove anything of it, as a clause.
  std::string unjudged;
  /// Whether Apple's Core AI runtime ran it, and not Aneroid's.
  bool is_run_by_apple = false;

  Verdict verdict() const;
  bool agrees() const { return verdict() == Verdict::Agrees; }
  /// Whether it agrees, or has numbers within the user's own tolerance, which is all that they
  /// asked.
  bool passes() const;
};

/// Runs the model on this machine and compares. On a mismatch it runs again to find the cause.
/// Beside its PyTorch source, a package takes and gives what that does, whatever an app sees.
VerifyReport verify(const Model& model, const VerifyOptions& options);

/// The inputs of `options`, with what the model's module takes in the place of each photo.
Steps as_module_takes(const Model& model, const VerifyOptions& options);

/// The inputs that `verify` generates when it has none. They suit the reference, which must be set,
/// and keep to the shapes that `model` takes.
Steps verify_inputs(const Model& model, const VerifyOptions& options);

}  // namespace aneroid
