#pragma once

#include <string>
#include <vector>

#include "ir/host.h"
#include "lower/host_tensor.h"

namespace aneroid {

/// Core ML takes a caller's buffer for an output without a copy if it is this well aligned.
constexpr uint64_t kTensorAlignment = 64;

/// Adds values and instructions to a method. What is there keeps its index and its memory.
class MethodEditor {
 public:
  MethodEditor(Host& host, int method) : host_(host), method_(host.methods.at(method)) {}

  Method& method() { return method_; }
  /// A copy, since adding a value moves the others.
  HostTensor tensor(int index) const { return method_.values.at(index).tensor; }

  // Each of these returns the index of a new value.

  int add(HostValue value);
  /// A tensor in memory that nothing else uses. If it is dynamic, the shape is its bound.
  int add_tensor(const Type& type, HostTensor::Dynamism dynamism = HostTensor::Dynamism::Static);
  /// The same with a first value, kept from call to call.
  int add_buffer(const Tensor& initial, const std::string& name);
  /// A tensor over part of the memory of the planned tensor `whole`, from element `first` on.
  int add_alias(int whole, const Shape& shape, int64_t first = 0);
  int add_int(int64_t value) { return add({.kind = HostValue::Kind::Int, .integer = value}); }

  // Each of these returns a call of a portable kernel that writes `out`.

  Instruction copy(int source, int out);
  /// Also changes the dtype, and resizes `out`.
  Instruction convert(int source, int out);
  /// The size of `open_axis`, if that is one of `out`, follows from the others.
  Instruction reshape(int source, int out, int open_axis = -1);
  Instruction select(int source, int64_t index, int out);
  Instruction concatenate(const std::vector<int>& pieces, int64_t axis, int out);
  /// In these two, `count` is the index of an integer. The first pads the last axis.
  Instruction pad_end(int source, int count, int64_t value, int out);
  Instruction take_first(int source, int64_t axis, int count, int out);
  /// Copies `rows` to the places `slots` along `axis`, and leaves the rest of `out` alone.
  Instruction put_rows(int out, int64_t axis, int slots, int rows);

  // Each of these returns a call that writes the integer `out`. Every runtime has them.
  Instruction size(int source, int64_t axis, int out);
  static Instruction subtract(int from, int amount, int out);

  /// Puts `instructions` before and after the one at `index`, and keeps every jump on its target.
  void surround(int index, const std::vector<Instruction>& before,
                const std::vector<Instruction>& after);

 private:
  int add_false() { return add({.kind = HostValue::Kind::Bool}); }

  Host& host_;
  Method& method_;
};

}  // namespace aneroid
