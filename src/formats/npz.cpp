#include "formats/npz.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "formats/foreign.h"
#include "formats/zip.h"
#include "ir/layout.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

using NumpyCode = std::pair<std::string_view, DType>;
constexpr std::array<NumpyCode, 12> kCodes = {{
    {"b1", DType::Bool},
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
    {"i1", DType::I8},
    {"i2", DType::I16},
    {"i4", DType::I32},
    {"i8", DType::I64},
    {"u1", DType::U8},
    {"u2", DType::U16},
    {"u4", DType::U32},
    {"u8", DType::U64},
}};

/// What lies between `open` and `close` in the value of `key`, in a Python dictionary's text.
std::string_view header_field(std::string_view header, std::string_view key, char open,
                              char close) {
  const size_t colon = header.find(':', header.find(key));
  const size_t begin = header.find(open, colon);
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  require(end != std::string_view::npos, "its header has no {}", key);
  return header.substr(begin + 1, end - begin - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (std::string_view size : split(text, ',')) {
    size.remove_prefix(std::min(size.find_first_not_of(' '), size.size()));
    if (size.empty()) {
      continue;
    }
    int64_t value = -1;
    std::from_chars(size.data(), size.data() + size.size(), value);
    require(value >= 0 && shape.size() < kMaxRank, "its shape ({}) is malformed", text);
    shape.push_back(value);
  }
  return shape;
}

DType parse_descr(std::string_view descr) {
  require(!descr.ends_with('O'),
          "it holds pickled Python objects, which are never loaded; save plain arrays");
  const auto* code =
      std::ranges::find(kCodes, descr.substr(descr.empty() ? 0 : 1), &NumpyCode::first);
  require(code != kCodes.end(), "its dtype `{}` is not a real number or a boolean", descr);
  return code->second;
}

Bytes swap_bytes(const Bytes& data, int width) {
  std::string swapped(data.view());
  for (auto element = swapped.begin(); element != swapped.end(); element += width) {
    std::reverse(element, element + width);
  }
  return Bytes(std::move(swapped));
}

Tensor parse_npy(const Bytes& file) {
  require(file.view().starts_with(kMagic) && file.size() >= 12, "it is not a NumPy array");
  const bool is_short = file.data()[6] == 1;
  const uint64_t start = is_short ? 10 : 12;
  const uint64_t length = is_short ? file.read<uint16_t>(8) : file.read<uint32_t>(8);
  require(file.holds(start, length), "its header is cut short");
  const std::string_view header = file.slice(start, length).view();

  const std::string_view descr = header_field(header, "'descr'", '\'', '\'');
  const DType dtype = parse_descr(descr);
  const Shape shape = parse_shape(header_field(header, "'shape'", '(', ')'));
  const int64_t size = byte_size(dtype, element_count(shape));
  require(file.holds(start + length, size), "it is cut short: {} needs {} bytes, and it has {}",
          to_string(Type{dtype, shape}), size, file.size() - start - length);
  Bytes data = file.slice(start + length, size);
  if (descr[0] == '>') {
    data = swap_bytes(data, bits_of(dtype) / 8);
  }
  std::vector<int64_t> strides = contiguous_strides(shape);
  if (contains(header, "'fortran_order': True")) {
    strides = contiguous_strides(Shape(shape.rbegin(), shape.rend()));
    std::ranges::reverse(strides);
  }
  const Tensor tensor = gather_strided(dtype, shape, strides, data);
  // NumPy takes any byte that is not zero for true.
  return dtype == DType::Bool ? Tensor(DType::U8, shape, tensor.bytes()).as(dtype) : tensor;
}

}  // namespace

DType numpy_dtype(DType dtype) {
  require(dtype != DType::String, "strings cannot be stored as arrays");
  if (std::ranges::find(kCodes, dtype, &NumpyCode::second) != kCodes.end()) {
    return dtype;
  }
  if (is_float(dtype)) {
    return DType::F32;
  }
  return is_signed_integer(dtype) ? DType::I8 : DType::U8;
}

Arrays parse_arrays(const Bytes& file) {
  if (file.view().starts_with(kMagic)) {
    return {{"arr_0", parse_npy(file)}};
  }
  require(!file.empty(), "the file is empty");
  require_fetched(file);
  require(looks_like_zip(file), "it is not a NumPy .npz or .npy file");
  Arrays arrays;
  for (const auto& entry : read_zip(file)) {
    const std::string& path = entry.first;
    if (path.ends_with('/') || is_litter(path)) {
      continue;
    }
    const std::string name = path.ends_with(".npy") ? path.substr(0, path.size() - 4) : path;
    arrays.emplace_back(name, with_context(fmt::format("array `{}`", name),
                                           [&] { return parse_npy(entry.second); }));
  }
  return arrays;
}

Arrays read_arrays(const Path& path) {
  InputFiles file;
  Arrays arrays = with_context(path.string(), [&] { return parse_arrays(map_file(path, &file)); });
  // Copied, so that the file may change afterwards, and thousands of steps hold no mappings.
  for (auto& [name, array] : arrays) {
    array = array.clone();
  }
  file.require_unchanged();
  return arrays;
}

Content write_npy(const Tensor& given) {
  const Tensor tensor = given.as(numpy_dtype(given.dtype()));
  const auto* code = std::ranges::find(kCodes, tensor.dtype(), &NumpyCode::second);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   bits_of(tensor.dtype()) == 8 ? '|' : '<', code->first,
                                   join(tensor.shape()), tensor.rank() == 1 ? "," : "");
  constexpr size_t kPrefix = 10;
  header.resize(align_up(kPrefix + header.size() + 1, 64) - kPrefix, ' ');
  header.back() = '\n';
  std::string prefix(kMagic);
  append_raw<uint16_t>(prefix, 1);
  append_raw<uint16_t>(prefix, header.size());
  Content content(prefix + header);
  content.append(tensor.bytes());
  return content;
}

Content write_npz(const Arrays& arrays) {
  std::vector<std::pair<std::string, Content>> entries;
  entries.reserve(arrays.size());
  for (const auto& [name, tensor] : arrays) {
    entries.emplace_back(name + ".npy", write_npy(tensor));
  }
  return write_zip(entries);
}

}  // namespace aneroid
