#pragma once

#include <functional>

#include <map>
#include "verdict/agreement.h"
#include "verdict/limits.h"
#include "verdict/padding.h"
#include "verdict/ties.h"

namespace aneroid {

/// The right outputs, and a model that shows what kind of output each is.
struct Reference {
  /// The reference itself if it can be run; else the model that is to be judged.
  const Model& model;
  RunOptions options;
  Steps steps;
  std::vector<Outputs> outputs;
  /// What gave the outputs, if that is a copy of `model` with other weights.
  std::shared_ptr<const Model> origin;
};

/// Runs a model on the reference's steps.
using ModelRun = std::function<std::vector<Outputs>(const Model&, Numerics)>;

/// The one verdict, which every task uses.
class Judge {
 public:
  /// With `is_compressed`, models are held to what compression may cost.
  Judge(Reference reference, Tolerance tolerance, bool is_compressed = false);

  const Reference& reference() const { return reference_; }
  const Tolerance& tolerance() const { return tolerance_; }
  OutputRole role(int output) const;
  bool is_compressed() const { return is_compressed_; }
  const Limits& limits() const { return is_compressed_ ? kCompressionLimits : kRoundingLimits; }

  /// Holds `given` to the tolerance or the limits. It may have fewer steps than the reference.
  Agreements compare(const std::vector<Outputs>& given) const;

  /// The same for what `model` gave, but rounding must also explain what is not close. To see that,
  /// it runs the model again.
  Agreements judge(const Model& model, const std::vector<Outputs>& given,
                   const ModelRun& run) const;

  /// Whether `model` is right in fp32, but for what its weights lost when they became fp16.
  bool is_right_in_fp32(const Model& model, const ModelRun& run) const;

 private:
  class Rounding;

  Agreement compare_one(int step, int output, const Tensor& given, const Tensor& expected,
                        const Limits& limits) const;
  Measures measure_one(int step, int output, const Tensor& given, const Tensor& expected,
                       const Limits& limits) const;
  Agreements compare_all(const std::vector<Outputs>& given, const std::vector<Outputs>& expected,
                         const Limits& limits) const;
  void mark_uninformative(Agreements& agreements) const;

  Reference reference_;
  Tolerance tolerance_;
  bool is_compressed_;
  std::vector<OutputRole> roles_;
  std::map<int, double> usual_sizes_;
  /// Compression may move the rows of padding far, and nothing reads them.
  Padding padding_;
  /// Found when first needed, since that takes a run.
  mutable std::optional<Scores> scores_;
};

/// Whether any value of the model's Core ML functions is fp16.
bool has_halves(const Model& model);

}  // namespace aneroid
