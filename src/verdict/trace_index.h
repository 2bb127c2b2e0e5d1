#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "verdict/trace.h"

namespace aneroid {

/// Finds the values of a trace that agree with another value, without trying each of them. Points
/// into the trace.
class TraceIndex {
 public:
  TraceIndex(const Trace& trace, double tolerance);

  /// Whether some value of the trace agrees with `expected`.
  bool reproduces(const Trace::Entry& expected);
  /// Whether `given` agrees with some value of the trace.
  bool explains(const Trace::Entry& given);

 private:
  using Entries = std::span<const Trace::Entry*>;
  using Test = std::function<bool(const Trace::Entry&)>;

  /// A k-d tree of values of one count, each sample being a point.
  struct Tree {
    explicit Tree(Entries all);
    /// Whether `test` holds for any value. It is sure not to, for one that is further than `radius`
    /// from `centre` in some element.
    bool any_near(const Trace::Entry& centre, double radius, const Test& test) const;

    Entries entries;
    /// The least and the greatest that each element is among them. A leaf has none.
    std::vector<double> low;
    std::vector<double> high;
    std::vector<Tree> halves;
  };

  const Tree& tree_of(int64_t count);

  double tolerance_;
  std::map<int64_t, std::vector<const Trace::Entry*>> by_count_;
  /// Each is built when it is first needed.
  std::map<int64_t, Tree> trees_;
};

}  // namespace aneroid
