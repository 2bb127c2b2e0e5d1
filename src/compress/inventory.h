#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/graph.h"
#include "compress/scheme.h"

namespace aneroid::compress {

/// One op that reads a weight.
struct Use {
  enum class Kind : uint8_t {
    /// Each row of the weight gives one output, from the last axis of the input.
    Product,
    /// Each row gives one output channel, from a patch of the input.
    Convolution,
    /// It picks rows.
    Lookup,
    /// Its outputs do not follow the weight's rows, so it takes neither scales nor feedback.
    Other,
  };

  Kind kind = Kind::Product;
  /// An index into Inventory::functions.
  int function = 0;
  const Op* op = nullptr;
  /// The op's parameter that holds the weight, and the one that holds the rest.
  std::string_view parameter;
  std::string_view input;
  std::string module;

  bool is_layer() const { return kind == Kind::Product || kind == Kind::Convolution; }
};

/// A tensor that is stored once, however many ops and functions read it.
struct Weight {
  /// Its modules, or else its constant.
  std::string name;
  Tensor values;
  std::vector<Use> uses;
  /// Those that it may get.
  std::vector<Scheme> schemes;
  /// Whether every use can be followed by a scale for each row.
  bool takes_scales = true;
  /// An index into Inventory::groups.
  int group = 0;

  int64_t rows() const { return values.shape()[0]; }
  int64_t columns() const { return values.count() / rows(); }
};

/// Weights whose layers read the same input, and so share its statistics and its rotation.
struct Group {
  std::vector<int> weights;
  int64_t columns = 0;
  /// Whether it has layers, and few enough columns for their covariance to be kept.
  bool has_covariance = false;
  bool can_rotate = false;
};

/// Which weights are meant. A null test takes all.
struct Scope {
  std::function<bool(const Graph&, const Op&)> takes_layer;
  /// Tables of sines and the like must stay exact.
  std::function<bool(const Tensor&)> takes_table;
};

/// The weights that a goal compresses. Points into the functions.
struct Inventory {
  std::vector<const Function*> functions;
  std::vector<Weight> weights;
  std::vector<Group> groups;

  /// Of all the weights.
  double elements() const;
};

/// Throws an Error if a pattern of `goal` matches no layer.
Inventory take_inventory(std::vector<const Function*> functions, const Goal& goal,
                         const Scope& scope = {});

}  // namespace aneroid::compress
