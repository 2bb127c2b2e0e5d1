#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/tensor.h"
#include "support/files.h"

namespace aneroid {

/// ExecuTorch's code for `dtype`. Throws an Error if it has none.
int8_t scalar_type_of(DType dtype);
/// The dtype of one of ExecuTorch's codes, unless it is one that Aneroid cannot compute with.
std::optional<DType> dtype_of_scalar_type(int8_t scalar_type);

/// A tensor in an ExecuTorch method. `place` and `data` say where its elements are:
/// both, a buffer with an initial value; `place` alone, planned memory; `data` alone, a constant;
/// neither, memory that the caller supplies.
struct HostTensor {
  enum class Dynamism : uint8_t { Static, Bounded, Unbounded };

  /// A position in one of the method's arenas, which count from 1.
  struct Place {
    uint32_t arena = 1;
    uint64_t offset = 0;

    auto operator<=>(const Place&) const = default;
  };

  struct Extra {
    /// The name in the PyTorch module, and the key in a .ptd file if `is_external`.
    std::optional<std::string> name;
    bool is_external = false;
    int8_t device_type = 0;
    int8_t device_index = 0;

    bool operator==(const Extra&) const = default;
  };

  int8_t scalar_type = 0;
  /// The upper bound, if dynamic.
  Shape shape;
  /// The axes from outermost to innermost in memory.
  std::vector<uint8_t> dim_order;
  Dynamism dynamism = Dynamism::Static;
  std::optional<Place> place;
  std::optional<Bytes> data;
  std::optional<Extra> extra;
  int32_t storage_offset = 0;
  int8_t layout = 0;
  bool requires_grad = false;

  /// Throws an Error for a scalar type that Aneroid cannot compute with.
  DType dtype() const;
  Type type() const { return {dtype(), shape}; }
  int64_t byte_size() const;
  /// Whether the axes lie in memory in their own order.
  bool is_contiguous() const;
  bool is_external() const { return extra && extra->is_external; }
};

/// An entry in a method's table of values.
struct HostValue {
  enum class Kind : uint8_t {
    None,
    Int,
    Bool,
    Double,
    Tensor,
    String,
    IntList,
    DoubleList,
    BoolList,
    TensorList,
    OptionalTensorList,
  };

  Kind kind = Kind::None;
  /// An Int or a Bool.
  int64_t integer = 0;
  /// A Double's one value, or a DoubleList's.
  std::vector<double> reals;
  std::string text;
  /// A BoolList's values. For the other lists, indices of values, with -1 for an absent tensor.
  std::vector<int64_t> items;
  HostTensor tensor;

  bool is_tensor() const { return kind == Kind::Tensor; }
  /// Whether `items` are indices of other values.
  bool refers_to_values() const {
    return kind == Kind::IntList || kind == Kind::TensorList || kind == Kind::OptionalTensorList;
  }
};

/// The value's type, such as "fp32[1, 8]" or "int".
std::string describe(const HostValue& value);

struct StackFrame {
  std::string file;
  int line = 0;
  std::string function;
  std::string context;

  bool operator==(const StackFrame&) const = default;
};

/// One step of a method.
struct Instruction {
  enum class Kind : uint8_t { Kernel, Delegate, Move, JumpIfFalse, Free };

  Kind kind = Kind::Kernel;
  /// Indices of values. A kernel's are its arguments, out-arguments included, and then what it
  /// returns; a delegate's are its inputs and then its outputs; a move's are from and to.
  std::vector<int> arguments;
  /// A kernel's name, such as "aten::cat", and overload, such as "out".
  std::string kernel;
  std::string overload;
  /// The index of the delegate called, or of the instruction jumped to.
  int target = 0;
  std::vector<StackFrame> frames;

  /// Such as "aten::cat.out".
  std::string kernel_name() const { return overload.empty() ? kernel : kernel + "." + overload; }

  bool operator==(const Instruction&) const = default;
};

/// A part of a method that a backend runs.
struct Delegate {
  std::string backend;
  std::vector<std::pair<std::string, std::string>> compile_specs;
  /// For Core ML, the index in Model::programs, and the function if there are several; else -1.
  int program = -1;
  std::string function;
  /// Another backend's payload.
  Bytes data;

  bool is_core_ml() const { return program >= 0; }
  /// The compile spec called `key`, or an empty string.
  std::string compile_spec(std::string_view key) const;
};

/// An ExecuTorch method. It is not SSA: kernels write to out-arguments, tensors share memory, and
/// a mutable buffer is simply memory that nothing else is planned over.
struct Method {
  struct ArenaDevice {
    int32_t arena = 0;
    int8_t device_type = 0;
    int8_t device_index = 0;

    bool operator==(const ArenaDevice&) const = default;
  };

  std::string name;
  std::vector<HostValue> values;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Instruction> instructions;
  std::vector<Delegate> delegates;
  /// Entry 0 is a placeholder.
  std::vector<int64_t> arena_sizes;
  std::vector<ArenaDevice> arena_devices;
  /// How Python nests the inputs and the outputs.
  std::optional<std::pair<std::string, std::string>> containers;

  /// The outputs that the PyTorch module returns. ExecuTorch lists the buffers and inputs that a
  /// method updates before them.
  std::vector<int> user_outputs() const;
};

/// The names that a delegate's arguments have in Core ML, in order.
struct Binding {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

  bool operator==(const Binding&) const = default;
};

/// What a .pte file holds around one Core ML program.
struct Payload {
  /// The key of the device's cache of compiled models.
  std::string identifier;
  /// By method name for a multifunction program; else one entry under "".
  std::map<std::string, Binding> bindings;
  /// Its key in the named data, if methods share it that way.
  std::string shared_key;
  /// Its files, the program's own folder included, as they were read.
  FileTree files;
  /// The whole payload as it was read. Empty once the program has changed.
  Bytes original;

  /// Throws an Error if there is none for `method`.
  const Binding& binding(const std::string& method) const;
  Binding& binding(const std::string& method);
};

/// The part of a .pte file that ExecuTorch itself runs.
struct Host {
  uint32_t version = 0;
  std::vector<Method> methods;
  /// In step with Model::programs.
  std::vector<Payload> payloads;
  /// Data that other backends find by key.
  std::vector<std::pair<std::string, Bytes>> named_data;
  uint64_t segment_alignment = 128;
  /// What the file holds that Aneroid would lose by rewriting it; empty if nothing.
  std::string unknown_content;

  /// The method called `name`. By default "forward", or else the first that has instructions.
  const Method& method(std::string_view name = {}) const;
};

}  // namespace aneroid
