#include "lower/aliasing.h"

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

constexpr int kMaxDepth = 512;

/// The size and stride of each run of axes that steps evenly through memory, innermost first. Two
/// tensors with the same runs visit the same places in the same order.
std::vector<std::pair<int64_t, int64_t>> runs_of(const torch::ValueInfo& info) {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (size_t axis = info.strides.size(); axis-- > 0;) {
    const int64_t length = info.example_shape[axis];
    if (length == 1) {
      continue;
    }
    if (!runs.empty() && (Dim(runs.back().first) * runs.back().second).is(info.strides[axis])) {
      runs.back().first = (Dim(runs.back().first) * length).known();
    } else {
      runs.emplace_back(length, info.strides[axis]);
    }
  }
  return runs;
}

}  // namespace

Alias::Alias(Var value, std::shared_ptr<Alias> base, const AtenOp& op, AtenCall call, size_t index)
    : value_(value), version_(base->version()), depth_(base->depth_ + 1) {
  require(depth_ <= kMaxDepth, "more than {} views are chained", kMaxDepth);
  view_ = View{std::move(base), &op, std::move(call), index};
}

AtenCall Alias::current_call() {
  AtenCall call = view_->call;
  call.arguments[0].second.value = view_->base->read();
  return call;
}

Var Alias::read() {
  if (view_ && version_ != version()) {
    value_ = lower_call(*view_->op, current_call()).at(view_->index);
    version_ = version();
  }
  return value_;
}

void Alias::write(Var value) {
  if (!view_) {
    ++version_;
  } else if (AtenCall call = current_call(); view_->op->write_back != nullptr) {
    view_->base->write(view_->op->write_back(call, view_->index, value));
  } else {
    const Var base = cast(view_->base->read(), value.dtype());
    call.arguments[0].second.value = positions_of(base);
    view_->base->write(scatter_flat(base, view_->op->lower(call).values.at(view_->index), value));
  }
  value_ = value;
  version_ = version();
}

bool gives_view(Effect effect, const torch::ValueInfo& argument, const torch::ValueInfo& result) {
  if (effect == Effect::ViewsIfAble || effect == Effect::ViewsIfSame) {
    return argument.type.dtype == result.type.dtype && runs_of(argument) == runs_of(result);
  }
  return effect == Effect::Views;
}

bool is_row_major(const torch::ValueInfo& info) {
  const auto runs = runs_of(info);
  return runs.empty() || element_count(info.type.shape) == 0 ||
         (runs.size() == 1 && runs[0].second == 1);
}

}  // namespace aneroid::lower
