#pragma once

#include <string>
#include <vector>

#include "host/ports.h"

namespace aneroid {

/// What an output is, as far as the ops that make it show. It decides how the output is measured.
struct OutputRole {
  /// The kind of op since the last layer whose result jumps when a float moves by its last bit.
  enum class Decision : uint8_t { None, Rounding, Choice };

  Decision decision = Decision::None;
  /// The ranking or comparison whose results these are, in their order, if there is one.
  const Op* chooser = nullptr;
  const Function* function = nullptr;
  /// A matrix product makes it, so it may be logits.
  bool is_head = false;
  bool follows_input = true;
  bool follows_layer = false;
  bool is_random = false;
};

/// Whether `op` gives the places of the largest or smallest values along an axis.
bool is_ranking(const Op& op);
/// Whether it tells which of two values is the larger.
bool is_comparison(const Op& op);

/// One for each output of the method, or none for a pipeline or for Core AI. They point into
/// `model`.
std::vector<OutputRole> output_roles(const Model& model, const std::string& method);
/// The same for the outputs of one function.
std::vector<OutputRole> output_roles(const Function& function);

}  // namespace aneroid
