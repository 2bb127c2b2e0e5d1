#pragma once

#include <chrono>
#include <exception>
#include <functional>

namespace aneroid {

/// Thrown out of work that was told to stop. It is not an Error, so nothing takes it for bad input.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// Lets the work that this thread does, for as long as this lives, be stopped from outside.
class Interruptible {
 public:
  /// `should_stop` is asked on this thread, a few times a second and before any output appears.
  explicit Interruptible(std::function<bool()> should_stop);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  /// Throws Interrupted if this thread is to stop. Cheap enough to call for each tensor.
  static void poll();
  /// The same, but it asks however lately it did.
  static void poll_now();

 private:
  std::function<bool()> should_stop_;
  std::chrono::steady_clock::time_point asked_ = std::chrono::steady_clock::now();
  Interruptible* outer_;
};

}  // namespace aneroid
