#pragma once

#include <vector>

#include "compiler/parameters.h"
#include "compiler/pipeline.h"
#include "compress/compressor.h"

namespace aneroid::compiler {

/// Compresses all jobs by one plan. It follows fusing, which changes weights, and comes before the
/// choice of precision, which has to see the sums that it brings.
class Compression {
 public:
  /// Calibrates on the jobs' inputs, but for some that are held out. `settings` must outlive it.
  /// Throws an Error at once for a size that cannot be met.
  Compression(std::vector<Job> jobs, const Settings& settings);
  Compression(const Compression&) = delete;
  Compression& operator=(const Compression&) = delete;

  std::vector<Job> compressed_jobs();

  /// Whether what was built of those is within the size. If not, the next ones will be smaller.
  bool accepts(const Model& built);

  CompressionReport report(const std::vector<CompiledMethod>& methods) const;

 private:
  compress::Cost cost_of(std::vector<Function> functions) const;
  void require_room() const;
  void calibrate();
  /// On the sources that are there for it, so that all of the methods' inputs are held out.
  void calibrate_apart();

  const Settings& settings_;
  std::vector<Job> jobs_;
  /// What is run, with a function for each job.
  std::vector<Model> models_;
  Parameters parameters_;
  compress::Compressor compressor_;
  std::vector<HeldOutLoss> losses_;
  std::optional<double> most_bytes_;
  /// What passes that go by a run added to an earlier try, or may add to the first.
  double reserve_ = 0;
  double least_bytes_ = 0;
  double bytes_ = 0;
};

}  // namespace aneroid::compiler
