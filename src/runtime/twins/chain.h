#pragma once

#include <optional>
#include <vector>

#include "runtime/kernels/stages.h"
#include "runtime/strided.h"

namespace aneroid::twins {

/// A stage whose operand, if it has one, is yet to be lined up with the result.
struct Link {
  kernels::Stage stage;
  std::optional<Strided> operand;
};

/// Elementwise work on one value, which each operand broadcasts to.
using Chain = std::vector<Link>;

/// Passes `source`, broadcast to `shape`, through a chain.
Strided run_chain(ThreadPool& pool, Strided source, const Chain& chain, const Shape& shape);

/// A result that a kernel is to fill as a matrix, and the stages that finish it.
class Output {
 public:
  /// The last `column_axes` of `order` make the columns. If `rounds`, the kernel's own result is
  /// rounded to fp16 before the chain.
  Output(ThreadPool& pool, const Shape& shape, const Order& order, size_t column_axes, bool rounds,
         const Chain& chain);

  float* data() { return value_.mutable_data(); }
  kernels::Stages stages() const { return stages_; }
  const Strided& value() const { return value_; }

 private:
  Strided value_;
  std::vector<kernels::Stage> stages_;
  /// Keeps the stages' operands alive.
  std::vector<Tensor> held_;
};

}  // namespace aneroid::twins
