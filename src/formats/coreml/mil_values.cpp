#include "formats/coreml/mil_values.h"

#include <algorithm>
#include <span>
#include <utility>

#include "formats/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::coreml {
namespace {

DType parse_dtype(std::string_view name) {
  if (const auto dtype = dtype_named(name)) {
    return *dtype;
  }
  fail("`{}` is not a type", name.substr(0, 40));
}

int64_t parse_size(MilLexer& lexer) {
  if (lexer.accept('?')) {
    return kUnknown;
  }
  const int64_t size = lexer.integer();
  require(size >= 0, "the size {} is negative", size);
  return size;
}

Type parse_tensor_type(MilLexer& lexer) {
  lexer.expect('<');
  Type type{parse_dtype(lexer.word())};
  lexer.expect(',');
  type.ranked = !lexer.accept('*');
  if (type.ranked) {
    lexer.list('[', ']', [&] { type.shape.push_back(parse_size(lexer)); });
  }
  require(type.rank() <= kMaxRank, "a tensor has more than {} axes", kMaxRank);
  type.min_bytes();  // Refuses sizes whose product overflows.
  lexer.expect('>');
  return type;
}

/// The elements of a tensor's text, and the shape that its brackets give.
struct Elements {
  Shape shape;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> strings;

  void read(MilLexer& lexer, DType dtype, size_t depth) {
    if (lexer.peek() != '[') {
      read_scalar(lexer, dtype);
      return;
    }
    require(depth < kMaxRank, "a tensor has more than {} axes", kMaxRank);
    shape.resize(std::max(shape.size(), depth + 1));
    int64_t size = 0;
    lexer.list('[', ']', [&] {
      read(lexer, dtype, depth + 1);
      ++size;
    });
    shape[depth] = size;
  }

  void read_scalar(MilLexer& lexer, DType dtype) {
    if (dtype == DType::String) {
      strings.push_back(lexer.quoted());
    } else if (is_float(dtype)) {
      reals.push_back(lexer.real());
    } else if (dtype == DType::Bool && lexer.accept_word("true")) {
      integers.push_back(1);
    } else {
      integers.push_back(dtype == DType::Bool && lexer.accept_word("false") ? 0 : lexer.integer());
    }
  }
};

Tensor parse_elements(MilLexer& lexer, const Type& type) {
  Elements elements;
  elements.read(lexer, type.dtype, 0);
  const Shape shape = type.is_static() ? type.shape : elements.shape;
  const size_t count = elements.integers.size() + elements.reals.size() + elements.strings.size();
  if (std::cmp_not_equal(count, element_count(shape)) || !compatible(type, {type.dtype, shape})) {
    fail("a constant of {} holds {} values", to_string(type), count);
  }
  if (type.dtype == DType::String) {
    return Tensor::from_strings(shape, std::move(elements.strings));
  }
  return is_float(type.dtype) ? Tensor::from_reals(type.dtype, shape, elements.reals)
                              : Tensor::from_ints(type.dtype, shape, elements.integers);
}

BlobLocation parse_blob_location(MilLexer& lexer) {
  BlobLocation location;
  lexer.list('(', ')', [&] {
    const std::string_view key = lexer.word();
    lexer.expect('=');
    parse_type(lexer);
    lexer.expect('(');
    if (key == "path") {
      location.file = lexer.quoted();
    } else {
      location.offset = lexer.integer();
    }
    lexer.expect(')');
  });
  return location;
}

Literal parse_value(MilLexer& lexer, const Type& type, WeightReader& weights) {
  Literal literal{.type = type};
  const auto add = [&](const Type& member) {
    literal.items.push_back(parse_value(lexer, member, weights));
  };
  switch (type.kind) {
    case Type::Kind::Tensor:
      if (lexer.accept_word("BLOBFILE")) {
        literal.blob = parse_blob_location(lexer);
        literal.tensor = weights.read(*literal.blob, type);
      } else {
        literal.tensor = parse_elements(lexer, type);
        literal.type = literal.tensor.type();
      }
      return literal;
    case Type::Kind::List:
      lexer.list('[', ']',
                 [&] { add({.dtype = type.dtype, .shape = type.shape, .ranked = type.ranked}); });
      return literal;
    case Type::Kind::Tuple:
      lexer.list('(', ')', [&] {
        require(literal.items.size() < type.members.size(), "a tuple has too many members");
        add(type.members[literal.items.size()]);
      });
      return literal;
    case Type::Kind::Dictionary:
      lexer.list('{', '}', [&] {
        lexer.expect('{');
        add(type.members[0]);
        lexer.expect(',');
        add(type.members[1]);
        lexer.expect('}');
      });
      return literal;
    default:
      fail("a constant cannot be of type {}", to_string(type));
  }
}

std::string print_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    constexpr std::string_view kMeanings = "\"\\\n\r\t";
    constexpr std::string_view kLetters = "\"\\nrt";
    const size_t found = kMeanings.find(c);
    quoted += found == std::string_view::npos ? std::string{c} : std::string{'\\', kLetters[found]};
  }
  return quoted + '"';
}

std::vector<std::string> print_elements(const Tensor& tensor) {
  std::vector<std::string> texts(tensor.count());
  if (tensor.dtype() == DType::String) {
    std::ranges::transform(tensor.strings(), texts.begin(), print_string);
  } else if (is_float(tensor.dtype())) {
    std::ranges::transform(tensor.to_reals(), texts.begin(),
                           [](double value) { return fmt::format("{:a}", value); });
  } else if (tensor.dtype() == DType::Bool) {
    std::ranges::transform(tensor.to_ints(), texts.begin(),
                           [](int64_t value) { return value != 0 ? "true" : "false"; });
  } else {
    std::ranges::transform(tensor.to_ints(), texts.begin(), [&](int64_t value) {
      return tensor.dtype() == DType::U64 ? std::to_string(static_cast<uint64_t>(value))
                                          : std::to_string(value);
    });
  }
  return texts;
}

std::string print_tensor(const Tensor& tensor) {
  if (tensor.count() == 0) {
    return "[]";
  }
  std::vector<std::string> rows = print_elements(tensor);
  for (int axis = tensor.rank(); axis-- > 0;) {
    const size_t size = tensor.shape()[axis];
    for (size_t row = 0; row < rows.size() / size; ++row) {
      rows[row] = "[" + join(std::span(rows).subspan(row * size, size)) + "]";
    }
    rows.resize(rows.size() / size);
  }
  return rows[0];
}

std::string print_value(const Literal& literal) {
  if (literal.blob) {
    return fmt::format("BLOBFILE(path = string({}), offset = uint64({}))",
                       print_string(literal.blob->file), literal.blob->offset);
  }
  if (literal.type.kind == Type::Kind::Dictionary) {
    std::vector<std::string> entries;
    for (size_t i = 0; i + 1 < literal.items.size(); i += 2) {
      entries.push_back("{" + join(std::span(literal.items).subspan(i, 2), ", ", print_value) +
                        "}");
    }
    return "{" + join(entries) + "}";
  }
  if (literal.type.is_tensor()) {
    return print_tensor(literal.tensor);
  }
  const std::string items = join(literal.items, ", ", print_value);
  return literal.type.kind == Type::Kind::Tuple ? "(" + items + ")" : "[" + items + "]";
}

std::string print_size(int64_t size) {
  return size == kUnknown ? "?" : std::to_string(size);
}

std::string print_tensor_type(const Type& type) {
  if (type.ranked && type.shape.empty()) {
    return std::string(name_of(type.dtype));
  }
  return fmt::format("tensor<{}, {}>", name_of(type.dtype),
                     type.ranked ? to_string(type.shape) : "*");
}

}  // namespace

Type parse_type(MilLexer& lexer, int depth) {
  require(depth < kMaxNesting, "types nest more than {} deep", kMaxNesting);
  const std::string_view name = lexer.word();
  if (name == "tensor") {
    return parse_tensor_type(lexer);
  }
  if (name == "tuple" || name == "dict") {
    Type type{.kind = name == "dict" ? Type::Kind::Dictionary : Type::Kind::Tuple};
    lexer.list('<', '>', [&] { type.members.push_back(parse_type(lexer, depth + 1)); });
    require(name == "tuple" || type.members.size() == 2, "a dict needs a key and a value type");
    return type;
  }
  if (name == "list" || name == "state") {
    lexer.expect('<');
    Type type = parse_type(lexer, depth + 1);
    require(type.is_tensor(), "a {} can only hold tensors", name);
    type.kind = name == "list" ? Type::Kind::List : Type::Kind::State;
    type.length = name == "list" && lexer.accept(',') ? parse_size(lexer) : kUnknown;
    lexer.expect('>');
    return type;
  }
  return {parse_dtype(name)};
}

LiteralPtr parse_literal(MilLexer& lexer, WeightReader& weights) {
  const Type type = parse_type(lexer);
  lexer.expect('(');
  auto literal = std::make_shared<const Literal>(parse_value(lexer, type, weights));
  lexer.expect(')');
  return literal;
}

std::string print_type(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Tensor:
      return print_tensor_type(type);
    case Type::Kind::List:
      return fmt::format("list<{}, {}>", print_tensor_type(type), print_size(type.length));
    case Type::Kind::State:
      return fmt::format("state<{}>", print_tensor_type(type));
    case Type::Kind::Tuple:
      return fmt::format("tuple<{}>", join(type.members, ", ", print_type));
    case Type::Kind::Dictionary:
      return fmt::format("dict<{}>", join(type.members, ", ", print_type));
    default:
      return "opaque";
  }
}

std::string print_literal(const Literal& literal) {
  return fmt::format("{}({})", print_type(literal.type), print_value(literal));
}

}  // namespace aneroid::coreml
