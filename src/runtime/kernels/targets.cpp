#include "runtime/kernels/targets.h"

#include <hwy/targets.h>

namespace aneroid::kernels {

int64_t compiled_targets() {
  return HWY_TARGETS;
}

const char* active_target() {
  const int64_t usable = compiled_targets() & hwy::SupportedTargets();
  return hwy::TargetName(usable & -usable);  // Better targets have lower bits.
}

}  // namespace aneroid::kernels
