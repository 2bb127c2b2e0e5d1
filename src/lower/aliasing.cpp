#include "lower/aliasing.h"

#include <algorithm>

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

bool may_repeat(Var places) {
  const std::optional<Tensor> known = places.constant();
  Ints all = known ? known->to_ints() : Ints();
  std::ranges::sort(all);
  return !known || std::ranges::adjacent_find(all) != all.end();
}

/// `whole` with those of `updated` at `places` that differ from `old`. The others go to a spare
/// element, or they could undo a change at the same place.
Var with_changes(Var whole, Var places, Var old, Var updated) {
  const Dim count = product(sizes(whole));
  const Var spare = full(whole.builder(), {1}, whole.dtype(), 0);
  const Var targets = where(unequal(updated, old), places, count.var(whole.builder()));
  return reshape(
      narrow(scatter_flat(concat({flatten(whole), spare}, 0), targets, updated), 0, 0, count),
      sizes(whole));
}

}  // namespace

Alias::Alias(Var value, std::shared_ptr<Alias> base, const AtenOp& op, AtenCall call, size_t index)
    : value_(value), version_(base->version()), depth_(base->depth_ + 1) {
  require(depth_ <= kMaxDepth, "more than {} views are chained", kMaxDepth);
  view_ = View{std::move(base), &op, std::move(call), index};
}

AtenCall Alias::current_call() {
  AtenCall call = view_->call;
  base_in(call).value = view_->base->read();
  return call;
}

Arg& Alias::base_in(AtenCall& call) const {
  if (view_->op->aliasing != Aliasing::ViewsListed || !call.has("tensors")) {
    return call.arguments[0].second;
  }
  return std::ranges::find(call.arguments, "tensors", &std::pair<std::string, Arg>::first)
      ->second.items.at(view_->index);
}

Var Alias::read() {
  if (view_ && version_ != version()) {
    value_ = lower_call(*view_->op, current_call()).at(view_->index);
    version_ = version();
  }
  return value_;
}

Alias* Alias::scatter_target() {
  Alias* target = nullptr;
  for (const Alias* step = this; step->view_; step = step->view_->base.get()) {
    target = step->view_->op->write_back == nullptr ? step->view_->base.get() : target;
  }
  return target;
}

Var Alias::places_in(const Alias& ancestor, Var positions) const {
  if (this == &ancestor) {
    return positions;
  }
  AtenCall call = view_->call;
  base_in(call).value = view_->base->places_in(ancestor, positions);
  return view_->op->lower(call).values.at(view_->index);
}

void Alias::write(Var value) {
  if (Alias* target = scatter_target()) {
    const Var whole = cast(target->read(), value.dtype());
    const Var places = places_in(*target, positions_of(whole));
    if (may_repeat(places)) {
      // This view's own elements may change each other, so it is worked out again when it is read.
      return target->write(with_changes(whole, places, cast(read(), value.dtype()), value));
    }
    target->write(scatter_flat(whole, places, value));
  } else if (view_) {
    view_->base->write(view_->op->write_back(current_call(), view_->index, value));
  } else {
    ++version_;
  }
  value_ = value;
  version_ = version();
}

bool gives_view(Aliasing aliasing, const torch::ValueInfo& argument,
                const torch::ValueInfo& result) {
  if (aliasing == Aliasing::ViewsIfAble || aliasing == Aliasing::ViewsIfSame) {
    return argument.type.dtype == result.type.dtype && runs_of(argument) == runs_of(result);
  }
  return aliasing == Aliasing::Views || aliasing == Aliasing::ViewsListed;
}

bool is_row_major(const torch::ValueInfo& info) {
  const auto runs = runs_of(info);
  return runs.empty() || element_count(info.type.shape) == 0 ||
         (runs.size() == 1 && runs[0].second == 1);
}

}  // namespace aneroid::lower
