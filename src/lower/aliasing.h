#pragma once

#include <memory>
#include <optional>

#include "formats/torch/exported.h"
#include "lower/aten_ops.h"

namespace aneroid::lower {

/// A PyTorch tensor, which may be written to and may be a view of another. MIL's values never
/// change, so a write makes a new value of the tensor that owns the memory, and each view is worked
/// out again when it is next read.
class Alias {
 public:
  /// A tensor with memory of its own.
  explicit Alias(Var value) : value_(value) {}
  /// Result `index` of `call`, a view of `base`, which is the argument that the op's aliasing
  /// names.
  Alias(Var value, std::shared_ptr<Alias> base, const AtenOp& op, AtenCall call, size_t index);

  Var read();
  void write(Var value);
  /// Whether the memory has been written to.
  bool is_written() const { return version() > 0; }

 private:
  int version() const { return view_ ? view_->base->version() : version_; }
  /// The call that made this view, on the base as it is now.
  AtenCall current_call();
  Arg& base_in(AtenCall& call) const;
  /// The base of the first view in the chain that has no way back, or null. Such a view may show an
  /// element twice, as `expand` does, so only the elements that are written may go back.
  Alias* scatter_target();
  /// This view of `positions`, which stand in for the elements of `ancestor`.
  Var places_in(const Alias& ancestor, Var positions) const;

  struct View {
    std::shared_ptr<Alias> base;
    const AtenOp* op;
    AtenCall call;
    size_t index;
  };

  Var value_;
  std::optional<View> view_;
  /// How many writes `value_` reflects.
  int version_ = 0;
  int depth_ = 0;
};

/// Whether an op with this aliasing gives a view, judged by the layouts that tracing recorded.
bool gives_view(Aliasing aliasing, const torch::ValueInfo& argument,
                const torch::ValueInfo& result);

/// Whether the elements lie in row-major order with no gaps.
bool is_row_major(const torch::ValueInfo& info);

}  // namespace aneroid::lower
