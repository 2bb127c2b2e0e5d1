#include "support/interruption.h"

#include <utility>

namespace aneroid {
namespace {

thread_local Interruptible* innermost = nullptr;

}  // namespace

Interruptible::Interruptible(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)), outer_(std::exchange(innermost, this)) {}

Interruptible::~Interruptible() {
  innermost = outer_;
}

void Interruptible::poll() {
  constexpr auto kInterval = std::chrono::milliseconds(100);
  if (innermost != nullptr && std::chrono::steady_clock::now() - innermost->asked_ > kInterval) {
    poll_now();
  }
}

void Interruptible::poll_now() {
  if (innermost == nullptr) {
    return;
  }
  if (innermost->should_stop_()) {
    throw Interrupted();
  }
  innermost->asked_ = std::chrono::steady_clock::now();
}

}  // namespace aneroid
