#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check(Subject& subject) {
  report_if_costly(subject, subject.blocked_by(Obstacle::KernelSize));
}

}  // namespace

Rule kernel_size() {
  return {
      .id = "kernel-size",
      .title = "A kernel or window is too large for the Neural Engine",
      .explanation =
          "Convolution kernels may be 15 wide and 31 high, or 16x16; on the A14 and M1, 13 wide "
          "and 29 high. `max_pool` windows may be 8 wide.",
      .remedy =
          "Split the kernel into narrower ones and add their results, turn width into height, or "
          "chain smaller pools.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kDispatchStudy, sources::kAneGuide},
      .check = check,
  };
}

}  // namespace aneroid::rules
