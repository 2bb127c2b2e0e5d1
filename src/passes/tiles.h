#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "analysis/graph.h"
#include "passes/building.h"

// What `tile_axes` is made of: the values that are held in pieces, and how each op makes a piece.
namespace aneroid::passes {

/// Part of an axis, from `begin` up to `end`.
struct Stretch {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t length() const { return end - begin; }
};

/// The time to compile grows steeply with the branches that meet in one op.
constexpr int64_t kMostTiles = 64;

/// `length` in the fewest stretches that are about equal, and whole units. None if they would be
/// too many.
std::vector<Stretch> even_stretches(int64_t length, int64_t longest, int64_t unit = 1);

/// The values that are too long, as pieces that are not.
class Tiles {
 public:
  void add(ValueId whole, int axis, const Vars& pieces) { tiled_[whole] = {axis, pieces}; }
  bool has(ValueId id) const { return tiled_.contains(id); }

  /// Where the pieces of `whole` lie; none unless it is in pieces along `axis`.
  std::vector<Stretch> stretches(Var whole, int axis) const;
  /// A stretch of `whole`, taken from its pieces if it has any.
  Var part(Var whole, int axis, Stretch stretch) const;

 private:
  std::map<ValueId, std::pair<int, Vars>> tiled_;
};

/// A way to compute an op's result a stretch at a time, along one of its axes.
struct Cut {
  /// For each parameter that is cut too, along which axis.
  std::map<std::string, int, std::less<>> axes;
  /// The longest stretch that keeps every tensor within the limit, and what its length is a
  /// multiple of.
  int64_t longest = 0;
  int64_t unit = 1;
  std::function<Var(Stretch)> compute;
};

/// Nothing if the op mixes along that axis of its result in a way that is not known here. No piece
/// of any tensor will be longer than `limit`. All arguments must outlive the cut.
std::optional<Cut> cut_along(Builder& builder, const Graph& graph, const Tiles& tiles, const Op& op,
                             int axis, int64_t limit);

/// The axes of `x` that an op with `axis` or `axes` works along, counted from the front.
Ints worked_axes(const Graph& graph, const Op& op);

}  // namespace aneroid::passes
