#include "formats/coreml/proto_values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/limits.h"
#include "support/error.h"

namespace aneroid::coreml {
namespace {

using Kind = Type::Kind;
using Code = std::pair<int64_t, DType>;

constexpr std::array<Code, 22> kDataTypes = {{
    {1, DType::Bool},    {2, DType::String},  {10, DType::F16}, {11, DType::F32}, {12, DType::F64},
    {13, DType::BF16},   {21, DType::I8},     {22, DType::I16}, {23, DType::I32}, {24, DType::I64},
    {25, DType::I4},     {31, DType::U8},     {32, DType::U16}, {33, DType::U32}, {34, DType::U64},
    {35, DType::U4},     {36, DType::U2},     {37, DType::U1},  {38, DType::U6},  {39, DType::U3},
    {40, DType::F8E4M3}, {41, DType::F8E5M2},
}};

enum ValueTypeField { kTensorType = 1, kListType, kTupleType, kDictionaryType, kStateType };
enum ValueField { kType = 2, kImmediate = 3, kBlob = 5 };
enum ImmediateField { kTensor = 1, kTuple, kList, kDictionary };
enum TensorField { kFloats = 1, kInts, kBools, kStrings, kLongInts, kDoubles, kBytes };

Type opaque_type() {
  return {.kind = Kind::Opaque, .ranked = false};
}

int64_t read_dimension(std::string_view message, bool& lossy) {
  Fields field(message);
  if (field.next() && field.number() == 1) {
    const int64_t size = integer_field(field.bytes(), 1);
    require(size >= 0, "a tensor has a size past 2^63");
    return size;
  }
  lossy = lossy || message.size() != 2;
  return kUnknown;
}

Message write_dimension(int64_t size) {
  return size == kUnknown ? Message().bytes(2, "")
                          : Message().message(1, Message().integer(1, size));
}

Type read_tensor_type(std::string_view message, bool& lossy) {
  Type type;
  int64_t code = 0;
  int64_t rank = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      code = field.integer();
    } else if (field.number() == 2) {
      rank = field.integer();
    } else if (field.number() == 3) {
      require(type.rank() < kMaxRank, "a tensor has more than {} axes", kMaxRank);
      type.shape.push_back(read_dimension(field.bytes(), lossy));
    } else {
      lossy = true;
    }
  }
  const auto* known = std::ranges::find(kDataTypes, code, &Code::first);
  if (known == kDataTypes.end()) {
    lossy = true;
    return opaque_type();
  }
  type.dtype = known->second;
  type.ranked = rank >= 0;
  lossy = lossy || rank != type.rank();
  if (!type.ranked) {
    type.shape.clear();
  }
  Shape known_sizes = type.shape;
  std::ranges::replace_if(known_sizes, [](int64_t size) { return size <= 0; }, 1);
  element_count(known_sizes);  // Refuses sizes whose product could overflow later.
  return type;
}

Type read_nested_type(std::string_view message, bool& lossy, int depth) {
  require(depth < kMaxNesting, "a type nests more than {} deep", kMaxNesting);
  Fields field(message);
  if (!field.next() || field.number() > kStateType) {
    lossy = true;
    return opaque_type();
  }
  lossy = lossy || field.raw().size() != message.size();
  const std::string_view body = field.bytes();
  if (field.number() == kTensorType) {
    return read_tensor_type(body, lossy);
  }
  if (field.number() == kTupleType || field.number() == kDictionaryType) {
    Type type{.kind = field.number() == kTupleType ? Kind::Tuple : Kind::Dictionary};
    for (Fields member(body); member.next();) {
      type.members.push_back(read_nested_type(member.bytes(), lossy, depth + 1));
    }
    require(type.kind == Kind::Tuple || type.members.size() == 2,
            "a dictionary type lacks its key or its value");
    return type;
  }
  Type type = read_nested_type(bytes_field(body, 1), lossy, depth + 1);
  if (!type.is_tensor()) {
    lossy = true;
    return opaque_type();
  }
  type.kind = field.number() == kListType ? Kind::List : Kind::State;
  if (type.kind == Kind::List) {
    type.length = read_dimension(bytes_field(body, 2), lossy);
  }
  return type;
}

Message write_tensor_type(const Type& type) {
  Message tensor;
  tensor.integer(1, std::ranges::find(kDataTypes, type.dtype, &Code::second)->first);
  tensor.integer(2, type.ranked ? type.rank() : -1);
  for (const int64_t size : type.shape) {
    tensor.message(3, write_dimension(size));
  }
  return Message().message(kTensorType, tensor);
}

Tensor read_strings(std::string_view values, const Type& type) {
  std::vector<std::string> strings;
  for (Fields field(values); field.next();) {
    strings.push_back(field.text());
  }
  return Tensor::from_strings(type.shape, std::move(strings));
}

/// The data of a repeated fixed-width field, in place when it is packed.
Bytes read_fixed(const Bytes& values) {
  Content pieces;
  for (Fields field(values.view()); field.next();) {
    pieces.append(values.share(field.fixed_bytes()));
  }
  return pieces.flatten();
}

Tensor read_tensor(const Bytes& message, const Type& type) {
  if (!type.is_tensor() || !type.is_static()) {
    fail("a constant cannot have the type {}", to_string(type));
  }
  Fields field(message.view());
  const int form = field.next() ? field.number() : 0;
  const std::string_view values = form == 0 ? std::string_view() : field.bytes();
  if (type.dtype == DType::String) {
    return read_strings(values, type);
  }
  if (form == kInts || form == kBools || form == kLongInts) {
    const std::vector<int64_t> numbers = integers_field(values, 1);
    require(std::ssize(numbers) == element_count(type.shape),
            "a constant has {} values, which do not fill its shape", numbers.size());
    return Tensor::from_ints(type.dtype, type.shape, numbers);
  }
  Bytes data = read_fixed(message.share(values));
  if (form == kFloats || form == kDoubles) {
    const Tensor stored(form == kFloats ? DType::F32 : DType::F64, type.shape, std::move(data));
    return stored.dtype() == type.dtype ? stored : stored.as(type.dtype);
  }
  if (type.dtype == DType::Bool) {
    return Tensor(DType::U8, type.shape, std::move(data)).as(DType::Bool);
  }
  // Some emitters declare packed indices by their unpacked count. The rest can still be checked.
  if (std::cmp_not_equal(data.size(), byte_size(type.dtype, element_count(type.shape)))) {
    return Tensor::missing(
        type.dtype, type.shape,
        std::make_shared<const std::string>(
            fmt::format("a constant of {} has {} bytes of data", to_string(type), data.size())));
  }
  return {type.dtype, type.shape, std::move(data)};
}

Message write_tensor(const Tensor& tensor) {
  Message values;
  switch (tensor.dtype()) {
    case DType::String:
      for (const std::string& text : tensor.strings()) {
        values.bytes(1, text);
      }
      return Message().message(kStrings, values);
    case DType::Bool:
      return Message().message(kBools, values.integers(1, tensor.to_ints()));
    case DType::I16:
    case DType::U16:
    case DType::I32:
      return Message().message(kInts, values.integers(1, tensor.to_ints()));
    case DType::I64:
    case DType::U64:
      return Message().message(kLongInts, values.integers(1, tensor.to_ints()));
    case DType::F32:
      return Message().message(kFloats, values.text(1, tensor.bytes().view()));
    case DType::F64:
      return Message().message(kDoubles, values.text(1, tensor.bytes().view()));
    default:
      return Message().message(kBytes, values.text(1, tensor.bytes().view()));
  }
}

Literal read_nested_literal(const Bytes& message, WeightReader& weights, int depth);

void read_immediate(const Bytes& message, WeightReader& weights, int depth, Literal& literal) {
  Fields form(message.view());
  require(form.next(), "a constant has no value");
  if (form.number() == kTensor) {
    literal.tensor = read_tensor(message.share(form.bytes()), literal.type);
    return;
  }
  require(!literal.type.is_tensor(), "a tensor constant holds something else");
  const auto add = [&](std::string_view item) {
    literal.items.push_back(read_nested_literal(message.share(item), weights, depth + 1));
    if (literal.items.back().blob || literal.items.back().encoded.empty()) {
      literal.encoded = {};  // It holds offsets, which a rewrite moves.
    }
  };
  for (Fields item(form.bytes()); item.next();) {
    if (form.number() == kDictionary) {
      add(bytes_field(item.bytes(), 1));
      add(bytes_field(item.bytes(), 2));
    } else {
      add(item.bytes());
    }
  }
}

Literal read_nested_literal(const Bytes& message, WeightReader& weights, int depth) {
  require(depth < kMaxNesting, "a constant nests more than {} deep", kMaxNesting);
  std::string_view type;
  std::string_view immediate;
  std::optional<std::string_view> blob;
  for (Fields field(message.view()); field.next();) {
    type = field.number() == kType ? field.bytes() : type;
    immediate = field.number() == kImmediate ? field.bytes() : immediate;
    blob = field.number() == kBlob ? field.bytes() : blob;
  }
  bool lossy = false;
  Literal literal{.type = read_type(type, lossy), .encoded = message};
  if (blob) {
    literal.blob = {std::string(bytes_field(*blob, 1)),
                    static_cast<uint64_t>(integer_field(*blob, 2))};
  }
  if (literal.type.kind == Kind::Opaque) {
    return literal;
  }
  if (blob) {
    literal.tensor = weights.read(*literal.blob, literal.type);
  } else {
    read_immediate(message.share(immediate), weights, depth, literal);
  }
  return literal;
}

Message write_items(const Literal& literal, WeightWriter& weights) {
  Message items;
  const auto item = [&](size_t i) { return write_literal(literal.items.at(i), false, weights); };
  if (literal.type.kind == Kind::Dictionary) {
    for (size_t i = 0; i + 1 < literal.items.size(); i += 2) {
      items.message(1, Message().message(1, item(i)).message(2, item(i + 1)));
    }
    return Message().message(kDictionary, items);
  }
  for (size_t i = 0; i < literal.items.size(); ++i) {
    items.message(1, item(i));
  }
  return Message().message(literal.type.kind == Kind::Tuple ? kTuple : kList, items);
}

Message write_reference(const Literal& literal, const BlobLocation& location) {
  Message value;
  if (literal.encoded.empty()) {
    value.message(kType, write_type(literal.type));
  }
  for (Fields field(literal.encoded.view()); field.next();) {
    value.raw(field.number() == kBlob || field.number() == kImmediate ? "" : field.raw());
  }
  const auto offset = static_cast<int64_t>(location.offset);
  return value.message(kBlob, Message().text(1, location.file).integer(2, offset));
}

}  // namespace

Type read_type(std::string_view message, bool& lossy) {
  return read_nested_type(message, lossy, 0);
}

Message write_type(const Type& type) {
  require(type.kind != Kind::Opaque, "it uses a type that this version of Aneroid cannot write");
  if (type.kind == Kind::Tuple || type.kind == Kind::Dictionary) {
    Message members;
    for (int i = 0; i < std::ssize(type.members); ++i) {
      members.message(type.kind == Kind::Tuple ? 1 : i + 1, write_type(type.members[i]));
    }
    return Message().message(type.kind == Kind::Tuple ? kTupleType : kDictionaryType, members);
  }
  Message tensor = write_tensor_type(type);
  if (type.kind == Kind::List) {
    return Message().message(kListType,
                             Message().message(1, tensor).message(2, write_dimension(type.length)));
  }
  return type.kind == Kind::State ? Message().message(kStateType, Message().message(1, tensor))
                                  : tensor;
}

Literal read_literal(const Bytes& message, WeightReader& weights) {
  return read_nested_literal(message, weights, 0);
}

Message write_literal(const Literal& literal, bool to_file, WeightWriter& weights) {
  if (literal.blob || to_file) {
    require(literal.type.is_tensor(),
            "it has weights of a type that this version of Aneroid cannot write");
    if (const std::optional<BlobLocation> location = weights.place(literal)) {
      return write_reference(literal, *location);
    }
  }
  if (!literal.encoded.empty()) {
    return Message().raw(literal.encoded.view());
  }
  const Message immediate = literal.type.is_tensor()
                                ? Message().message(kTensor, write_tensor(literal.tensor))
                                : write_items(literal, weights);
  return Message().message(kType, write_type(literal.type)).message(kImmediate, immediate);
}

}  // namespace aneroid::coreml
