#include "rules/catalogue.h"
#include "rules/placement/detour.h"

namespace aneroid::rules {
namespace {

void check_dilated_width(Subject& subject) {
  const Ops ops = subject.blocked_by(Obstacle::PaddedWidth);
  if (!ops.empty()) {
    const std::string cause =
        fmt::format("{} may fail the compilation of the whole program: {}.", subject.name(*ops[0]),
                    subject.forecast_of(*ops[0]).support.reason);
    report_detour(subject, ops, detour_of(subject, ops), cause).severity = Severity::Warning;
  }
}

}  // namespace

Rule dilated_width() {
  return {
      .id = "dilated-width",
      .title = "A dilated convolution is too wide once padded",
      .explanation =
          "The limits on extents hold after the compiler has padded the input. On an M2, such a "
          "convolution was refused at a width of 16386, and with longer inputs the whole graph of "
          "1006 ops failed to compile instead of falling back op by op.",
      .remedy = "Take long signals in pieces.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kMobius},
      .check = check_dilated_width,
  };
}

}  // namespace aneroid::rules
