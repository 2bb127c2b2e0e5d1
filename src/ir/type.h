#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aneroid {

/// The type of a tensor's elements. Those under 8 bits are packed, least significant bit first,
/// with no padding between rows; a Bool takes a byte.
enum class DType : uint8_t {
  Bool,
  String,
  F16,
  F32,
  F64,
  BF16,
  F8E4M3,
  F8E5M2,
  I4,
  I8,
  I16,
  I32,
  I64,
  U1,
  U2,
  U3,
  U4,
  U6,
  U8,
  U16,
  U32,
  U64,
};

/// The name in MIL text, such as "fp16".
std::string_view name_of(DType dtype);
/// The dtype that MIL text calls `name`, if any.
std::optional<DType> dtype_named(std::string_view name);
/// Bits per element; 0 for strings.
int bits_of(DType dtype);
bool is_float(DType dtype);
/// Whether this is a signed or unsigned integer. Bool is not.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);

/// Sizes by axis. A Type's may be kUnknown; a Tensor's never are.
using Shape = std::vector<int64_t>;

/// A size that is only known at run time.
constexpr int64_t kUnknown = -1;

/// Far above Core ML's 5 and above any PyTorch program's, yet low enough to bound work per tensor.
constexpr int kMaxRank = 32;

bool is_static(const Shape& shape);
/// The product of the sizes, or kUnknown. Throws an Error past 2^48, so that the result can be
/// multiplied by an element size without overflow.
int64_t element_count(const Shape& shape);
/// The bytes that `count` packed elements take.
int64_t byte_size(DType dtype, int64_t count);
/// Such as "[1, ?, 64]".
std::string to_string(const Shape& shape);

/// The type of a MIL value. For a list or a state, `dtype` and `shape` describe what it holds.
struct Type {
  /// Opaque is a type, or an element type, newer than Aneroid.
  enum class Kind : uint8_t { Tensor, List, State, Tuple, Dictionary, Opaque };

  DType dtype = DType::F32;
  Shape shape;
  Kind kind = Kind::Tensor;
  /// False when not even the rank is known; `shape` is then empty.
  bool ranked = true;
  /// A list's number of elements.
  int64_t length = kUnknown;
  /// A tuple's members, or a dictionary's key and value.
  std::vector<Type> members;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_tensor() const { return kind == Kind::Tensor; }
  bool is_static() const { return ranked && aneroid::is_static(shape); }
  /// Bytes of storage, taking each unknown size as 1.
  int64_t min_bytes() const;

  bool operator==(const Type&) const = default;
};

/// Whether some value could have both types: they are equal but for what is unknown.
bool compatible(const Type& a, const Type& b);

/// Such as "fp16[1, ?, 64]" or "state<fp16[1, 8, 2]>".
std::string to_string(const Type& type);

}  // namespace aneroid
