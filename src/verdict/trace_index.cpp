#include "verdict/trace_index.h"

#include <algorithm>
#include <cmath>

namespace aneroid {
namespace {

/// Keeps the bounds of a tree to a fraction of the memory of its samples.
constexpr size_t kLeafEntries = 16;

/// An element as a finite number. Equal elements stay equal, and none move apart.
double coordinate(double element) {
  constexpr double kEdge = 1e300;
  return std::isnan(element) ? kEdge : std::clamp(element, -kEdge, kEdge);
}

}  // namespace

TraceIndex::Tree::Tree(Entries all) : entries(all) {
  if (entries.size() <= kLeafEntries || entries[0]->sample.empty()) {
    return;
  }
  const size_t size = entries[0]->sample.size();
  low.assign(size, INFINITY);
  high.assign(size, -INFINITY);
  for (const Trace::Entry* entry : entries) {
    for (size_t i = 0; i < size; ++i) {
      const double element = coordinate(entry->sample[i]);
      low[i] = std::min(low[i], element);
      high[i] = std::max(high[i], element);
    }
  }
  size_t widest = 0;
  for (size_t i = 0; i < size; ++i) {
    widest = high[i] - low[i] > high[widest] - low[widest] ? i : widest;
  }
  const size_t half = entries.size() / 2;
  std::ranges::nth_element(entries, entries.begin() + half, {}, [&](const Trace::Entry* entry) {
    return coordinate(entry->sample[widest]);
  });
  halves.emplace_back(entries.first(half));
  halves.emplace_back(entries.subspan(half));
}

bool TraceIndex::Tree::any_near(const Trace::Entry& centre, double radius, const Test& test) const {
  if (halves.empty()) {
    return std::ranges::any_of(entries, [&](const Trace::Entry* entry) { return test(*entry); });
  }
  // The margin is for rounding, which must not lose a value that is on the very edge.
  const double reach = radius * (1 + 1e-9);
  for (size_t i = 0; i < low.size(); ++i) {
    const double element = coordinate(centre.sample[i]);
    if (low[i] - element > reach || element - high[i] > reach) {
      return false;
    }
  }
  return halves[0].any_near(centre, radius, test) || halves[1].any_near(centre, radius, test);
}

TraceIndex::TraceIndex(const Trace& trace, double tolerance) : tolerance_(tolerance) {
  for (const Trace::Entry& entry : trace.entries) {
    by_count_[entry.count].push_back(&entry);
  }
}

const TraceIndex::Tree& TraceIndex::tree_of(int64_t count) {
  return trees_.try_emplace(count, Entries(by_count_[count])).first->second;
}

bool TraceIndex::reproduces(const Trace::Entry& expected) {
  const double radius = expected.is_exact ? 0 : tolerance_ * expected.peak;
  return tree_of(expected.count).any_near(expected, radius, [&](const Trace::Entry& entry) {
    return entry.agrees_with(expected, tolerance_);
  });
}

bool TraceIndex::explains(const Trace::Entry& given) {
  // The tolerance is a share of the other value's peak, which is at most this one's and the gap.
  const double radius = tolerance_ < 1 ? tolerance_ * given.peak / (1 - tolerance_) : INFINITY;
  return tree_of(given.count).any_near(given, radius, [&](const Trace::Entry& entry) {
    return given.agrees_with(entry, tolerance_);
  });
}

}  // namespace aneroid
