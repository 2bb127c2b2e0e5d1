#pragma once

#include <string_view>
#include <vector>

#include "ops/call.h"
#include "ops/traits.h"

namespace aneroid {

using Types = std::vector<Type>;
using Results = std::vector<Datum>;

/// Everything that Aneroid knows of one MIL op.
struct OpDef {
  std::string_view name;
  /// The first opset that has it.
  Opset since;
  /// Names separated by spaces, each followed by any of these marks, in this order:
  ///   *    it is variadic
  ///   ?    it is optional
  ///   !    it must be fixed at compile time; with "!17", only before iOS 17
  ///   =V   coremltools writes V where it is left out, and so must we (`Parameter::fallback`)
  ///   @17  it came with iOS 17
  std::string_view parameters;
  /// The result types. Checks the arguments, so that evaluation can trust them. Sizes that depend
  /// on what is not known are kUnknown.
  Types (*infer)(const OpCall& call);
  /// The slow, obvious evaluation. It may return a wider dtype than it inferred (fp32 for fp16,
  /// int64 for int32), which the caller rounds. Null for the ops that the runtime interprets
  /// itself: constants, control flow and state.
  Results (*evaluate)(const OpCall& call);
  /// Floating-point operations, given `call.results`. Null means one per result element.
  double (*work)(const OpCall& call) = nullptr;
  Traits traits = 0;
  Compression decodes = Compression::None;
};

/// The op called `name`, or null if Aneroid does not know it.
const OpDef* find_op(std::string_view name);

/// Every known op, by name.
const std::vector<OpDef>& all_ops();

/// One entry of OpDef::parameters.
struct Parameter {
  std::string_view name;
  bool is_optional = false;
  bool is_variadic = false;
  Opset since = Opset::Ios15;
  /// In opsets before this one, it cannot depend on an input.
  Opset constant_before = Opset::Ios15;
  /// Empty, or `true`, `false`, an integer, a real with a point, 'text', or a list that is repeated
  /// for each spatial axis of `x`. Apple's parser refuses some ops that leave such a value out
  /// (apple/coremltools#2127).
  std::string_view fallback;
};

/// The parameters of an op from `find_op` or `all_ops`.
const std::vector<Parameter>& parameters_of(const OpDef& def);

/// `def.infer`, with the checks of kind and size that every op shares.
Types infer(const OpDef& def, const OpCall& call);

/// `def.evaluate`, for a call whose `results` are set. Throws NotKnown if the op has none.
Results evaluate(const OpDef& def, const OpCall& call);

}  // namespace aneroid
