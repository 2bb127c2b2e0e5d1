#include "formats/coreml/weights.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace aneroid::coreml {
namespace {

/// How much of a computed weight is in memory at once. Ends on a byte for every dtype.
constexpr int64_t kRunElements = 1 << 21;
// A weight file is a header and then blobs, each a record followed by its data.
constexpr uint64_t kRecordSize = 64;
constexpr uint32_t kRecordMark = 0xDEADBEEF;
constexpr uint32_t kStorageVersion = 2;
constexpr std::string_view kModelFolder = "@model_path/";
constexpr std::string_view kDefaultFile = "@model_path/weights/weight.bin";

/// By the code in a record, which counts from 1.
constexpr std::array kBlobTypes = {DType::F16,    DType::F32,   DType::U8, DType::I8,  DType::BF16,
                                   DType::I16,    DType::U16,   DType::I4, DType::U1,  DType::U2,
                                   DType::U4,     DType::U3,    DType::U6, DType::I32, DType::U32,
                                   DType::F8E4M3, DType::F8E5M2};

std::optional<uint32_t> blob_code(DType dtype) {
  const auto* found = std::ranges::find(kBlobTypes, dtype);
  return found == kBlobTypes.end() ? std::nullopt
                                   : std::optional<uint32_t>(found - kBlobTypes.begin() + 1);
}

std::string relative_path(const std::string& name) {
  std::string path = name.starts_with(kModelFolder) ? name.substr(kModelFolder.size()) : name;
  require(is_safe_relative_path(path), "the weight file `{}` lies outside the model's folder",
          name);
  return path;
}

Bytes blob_data(const Bytes& file, const BlobLocation& location, uint64_t size) {
  const uint64_t record = location.offset;
  const auto start = file.read<uint64_t>(record + 16);
  if (file.read<uint32_t>(record) != kRecordMark || file.read<uint64_t>(record + 8) != size ||
      !file.holds(start, size)) {
    fail("{} has no weight of {} bytes at offset {}: it is damaged, or from another model",
         relative_path(location.file), size, record);
  }
  return file.slice(start, size);
}

}  // namespace

FileFinder find_in(FileTree files) {
  return [files = std::move(files)](const std::string& path) {
    const auto found = files.find(path);
    return found == files.end() ? std::nullopt : std::optional(found->second);
  };
}

bool is_lfs_pointer(const Bytes& file) {
  return file.size() < 1024 && file.view().starts_with("version https://git-lfs");
}

const WeightReader::File& WeightReader::open(const std::string& name) {
  if (const auto known = files_.find(name); known != files_.end()) {
    return known->second;
  }
  const std::string path = relative_path(name);
  const std::optional<Bytes> bytes = find_(path);
  if (bytes && !is_lfs_pointer(*bytes)) {
    return files_[name] = {*bytes, nullptr};
  }
  missing_ = bytes ? fmt::format("{} is only a Git LFS pointer; `git lfs pull` fetches it", path)
                   : fmt::format(
                         "{} is missing; get the whole model folder, weights included, "
                         "from where the model came from",
                         path);
  return files_[name] = {{}, std::make_shared<const std::string>(missing_)};
}

Tensor WeightReader::read(const BlobLocation& location, const Type& type) {
  require(type.is_tensor() && type.is_static() && blob_code(type.dtype).has_value(),
          "a weight file cannot hold a {}", to_string(type));
  const File& file = open(location.file);
  if (file.missing) {
    return Tensor::missing(type.dtype, type.shape, file.missing);
  }
  const uint64_t size = byte_size(type.dtype, element_count(type.shape));
  if (!file.bytes.holds(location.offset, kRecordSize + size)) {
    fail("{} is cut short: it has {} bytes, and a weight of {} bytes lies at offset {}",
         relative_path(location.file), file.bytes.size(), size, location.offset);
  }
  return Tensor::deferred(type.dtype, type.shape, [bytes = file.bytes, location, size] {
    return blob_data(bytes, location, size);
  });
}

std::optional<BlobLocation> WeightWriter::place(const Literal& literal) {
  if (keep_locations_) {
    return literal.blob;
  }
  if (literal.blob) {
    const auto [entry, is_new] = moved_.try_emplace(*literal.blob);
    return is_new ? entry->second = append(literal.blob->file, literal.tensor) : entry->second;
  }
  const auto [entry, is_new] = added_.try_emplace(&literal);
  return is_new ? entry->second = append(std::string(kDefaultFile), literal.tensor) : entry->second;
}

BlobLocation WeightWriter::append(const std::string& name, const Tensor& tensor) {
  const std::optional<uint32_t> code = blob_code(tensor.dtype());
  ANEROID_ASSERT(code.has_value());
  File& file = files_[name];
  file.body.pad_to(kRecordSize);
  const uint64_t offset = kRecordSize + file.body.size();
  const uint64_t size = tensor.byte_size();
  std::string record;
  append_raw(record, kRecordMark);
  append_raw(record, *code);
  append_raw(record, size);
  append_raw(record, offset + kRecordSize);
  append_raw<uint64_t>(record, (size * 8) - (tensor.count() * bits_of(tensor.dtype())));
  file.body.append(Bytes(std::move(record)));
  file.body.pad_to(kRecordSize);
  const int64_t step = tensor.is_streamed() ? kRunElements : std::max<int64_t>(tensor.count(), 1);
  for (int64_t first = 0; first < tensor.count(); first += step) {
    const int64_t count = std::min(step, tensor.count() - first);
    file.body.append(byte_size(tensor.dtype(), count),
                     [tensor, first, count] { return tensor.elements(first, count).bytes(); });
  }
  ++file.blobs;
  return {name, offset};
}

ContentTree WeightWriter::files() const {
  ContentTree tree;
  for (const auto& [name, file] : files_) {
    std::string header;
    append_raw(header, file.blobs);
    append_raw(header, kStorageVersion);
    Content& content = tree[relative_path(name)] = Content(std::move(header));
    content.pad_to(kRecordSize);
    content.append(file.body);
  }
  return tree;
}

bool belongs_in_weight_file(const Tensor& tensor, Opset opset) {
  const DType dtype = tensor.dtype();
  const bool needs_ios18 = is_integer(dtype) && bits_of(dtype) > 8;
  return tensor.count() >= 10 && blob_code(dtype) && (!needs_ios18 || opset >= Opset::Ios18);
}

}  // namespace aneroid::coreml
