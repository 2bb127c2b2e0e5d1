#include "ir/type.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bits;
};

// In the order of DType.
constexpr std::array<DTypeInfo, 22> kDTypes = {{
    {"bool", 8},      {"string", 0},  {"fp16", 16},   {"fp32", 32},   {"fp64", 64},  {"bf16", 16},
    {"fp8e4m3fn", 8}, {"fp8e5m2", 8}, {"int4", 4},    {"int8", 8},    {"int16", 16}, {"int32", 32},
    {"int64", 64},    {"uint1", 1},   {"uint2", 2},   {"uint3", 3},   {"uint4", 4},  {"uint6", 6},
    {"uint8", 8},     {"uint16", 16}, {"uint32", 32}, {"uint64", 64},
}};

constexpr int64_t kMaxElements = int64_t{1} << 48;

bool sizes_compatible(int64_t a, int64_t b) {
  return a == b || a < 0 || b < 0;
}

}  // namespace

std::string_view name_of(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].name;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) {
      return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

int bits_of(DType dtype) {
  return kDTypes[static_cast<size_t>(dtype)].bits;
}

bool is_float(DType dtype) {
  return dtype >= DType::F16 && dtype <= DType::F8E5M2;
}

bool is_integer(DType dtype) {
  return dtype >= DType::I4;
}

bool is_signed_integer(DType dtype) {
  return dtype >= DType::I4 && dtype <= DType::I64;
}

bool is_static(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
}

int64_t element_count(const Shape& shape) {
  // Empty and unknown axes count as 1 towards the limit, so that no partial product overflows.
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size > 1 && (__builtin_mul_overflow(count, size, &count) || count > kMaxElements)) {
      fail("the shape {} has more than 2^48 elements", to_string(shape));
    }
  }
  if (!is_static(shape)) {
    return kUnknown;
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

int64_t byte_size(DType dtype, int64_t count) {
  return (count * bits_of(dtype) + 7) / 8;
}

std::string to_string(const Shape& shape) {
  const auto show = [](int64_t size) { return size == kUnknown ? "?" : std::to_string(size); };
  return fmt::format("[{}]", join(shape, ", ", show));
}

int64_t Type::min_bytes() const {
  Shape least = shape;
  std::ranges::replace(least, kUnknown, 1);
  return byte_size(dtype, element_count(least));
}

bool compatible(const Type& a, const Type& b) {
  if (a.kind != b.kind) {
    return false;
  }
  if (a.kind == Type::Kind::Tuple || a.kind == Type::Kind::Dictionary) {
    return std::ranges::equal(a.members, b.members, compatible);
  }
  return a.dtype == b.dtype &&
         (!a.ranked || !b.ranked || std::ranges::equal(a.shape, b.shape, sizes_compatible));
}

std::string to_string(const Type& type) {
  if (type.kind == Type::Kind::Opaque) {
    return "unknown";
  }
  if (type.kind == Type::Kind::Tuple || type.kind == Type::Kind::Dictionary) {
    return fmt::format("{}<{}>", type.kind == Type::Kind::Tuple ? "tuple" : "dict",
                       join(type.members, ", ", [](const Type& item) { return to_string(item); }));
  }
  std::string tensor =
      fmt::format("{}{}", name_of(type.dtype), type.ranked ? to_string(type.shape) : "[...]");
  if (type.is_tensor()) {
    return tensor;
  }
  return fmt::format("{}<{}>", type.kind == Type::Kind::List ? "list" : "state", tensor);
}

}  // namespace aneroid
