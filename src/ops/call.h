#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/function.h"
#include "support/error.h"

namespace aneroid {

/// A MIL list at run time. Places not yet written are empty.
struct TensorList {
  std::vector<std::optional<Tensor>> items;
};

/// A classifier's labels and their probabilities, in step.
struct Dictionary {
  Tensor keys;
  Tensor values;
};

/// A value at run time.
using Datum = std::variant<Tensor, TensorList, Dictionary>;

/// Thrown when inference asks for a value that only a run would give, or for a missing weight.
class NotKnown : public Error {
 public:
  using Error::Error;
};

/// One argument of an op, as inference and evaluation see it.
struct Operand {
  std::string_view parameter;
  /// The declared dtype; in a run, with the actual shape.
  Type type;
  /// Null when not known. In a run, it may be stored wider than its type says: fp16 as fp32.
  const Tensor* tensor = nullptr;
  const TensorList* list = nullptr;
  /// Set for a constant, which is how a list of class labels arrives.
  const Literal* literal = nullptr;
};

/// An op with its arguments: their types always, and their values when known. Accessors throw an
/// Error that names the parameter if it is absent or of the wrong form.
class OpCall {
 public:
  /// Sees the types and constants of `op` in `function`, with parameters given as attributes.
  OpCall(const Function& function, const Op& op);

  const Op& op;
  Opset opset;
  /// In the order of the op's inputs, then its attributes.
  std::vector<Operand> operands;
  /// What inference gave for these operands; set before evaluation.
  std::vector<Type> results;

  bool has(std::string_view parameter) const { return count(parameter) > 0; }
  /// How many values a parameter has.
  int count(std::string_view parameter) const;
  const Operand& operand(std::string_view parameter, int index = 0) const;

  const Type& type(std::string_view parameter, int index = 0) const;
  /// Throws NotKnown if the rank is.
  const Shape& shape(std::string_view parameter, int index = 0) const;

  /// Whether the parameter is given and its value can be read.
  bool is_known(std::string_view parameter, int index = 0) const;
  /// The value as stored; call `as` on it before reading elements. Throws NotKnown if it is.
  const Tensor& tensor(std::string_view parameter, int index = 0) const;

  /// A parameter of one element. The fallback stands in when the parameter is left out.
  int64_t integer(std::string_view parameter, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view parameter, std::optional<double> fallback = {}) const;
  bool flag(std::string_view parameter, bool fallback = false) const;
  std::string text(std::string_view parameter, const char* fallback = nullptr) const;
  /// Every element of an integer or boolean parameter.
  std::vector<int64_t> integers(std::string_view parameter) const;
  std::vector<int64_t> integers(std::string_view parameter, std::vector<int64_t> fallback) const;
};

}  // namespace aneroid
