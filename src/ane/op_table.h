#pragma once

#include <string_view>

#include "ane/evidence.h"

namespace aneroid {

/// What is on record about one type of op, given fp16 tensors of modest, static shapes.
struct OpRecord {
  static constexpr int kNever = 1000;

  /// The first generation of Neural Engine that has it, or kNever.
  int since;
  Evidence evidence;
  /// Whether this was seen through Core ML, and not only through private interfaces.
  bool through_core_ml;
};

/// The record for ops of `type`, or null if there is none.
const OpRecord* op_record(std::string_view type);

}  // namespace aneroid
