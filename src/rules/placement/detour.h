#pragma once

#include <string>

#include "rules/subject.h"

namespace aneroid {

/// What it is forecast to cost that some ops cannot run on the Neural Engine.
struct Detour {
  /// Their time and that of the ops that they drag along, less the Neural Engine's for the same,
  /// and their share of leaving the engine and coming back.
  double ms = 0;
  /// The CPU segments that hold them and lie between two on the Neural Engine.
  int interruptions = 0;
  int dragged = 0;
  /// The one of them that takes longest.
  const Op* costliest = nullptr;
};

/// The ops that are off the Neural Engine only for the sake of `ops`: integer arithmetic that
/// nothing else reads, and ops whose shapes they leave unknown.
Ops attendants_of(const Subject& subject, const Ops& ops);

/// The ops that `obstacle` blocks, less those that attend a run-time slice or lookup, whose own
/// findings count them.
Ops blocked_on_their_own(const Subject& subject, Obstacle obstacle);

/// Counts the attendants of `ops` as dragged along. `ops` is not empty.
Detour detour_of(const Subject& subject, const Ops& ops);

/// Reports `ops` as kept on the CPU: `cause`, then the forecast cost. The finding is a warning if
/// that is real time, and a note otherwise.
Finding& report_detour(Subject& subject, const Ops& ops, const Detour& detour,
                       const std::string& cause);

/// The same, with the forecast's reason for the costliest op as the cause. Reports nothing and
/// returns null if there are no ops, or if they cost next to nothing.
Finding* report_if_costly(Subject& subject, const Ops& ops);

/// Whether `ms` is enough of a call to warn of.
bool is_real_cost(const Subject& subject, double ms);

/// The repair of ops that keep a program on the CPU for a while: it moves them to the start.
Repair hoisting();
/// Where that is not enough: it writes them in forms that the Neural Engine has.
Repair engine_forms();

}  // namespace aneroid
