#include "formats/executorch/ptd.h"

#include "formats/executorch/pte_tables.h"
#include "formats/executorch/tensor_data_generated.h"
#include "formats/limits.h"

namespace aneroid::executorch {
namespace {

constexpr uint64_t kHeaderEnd = 48;
constexpr uint32_t kMaxKeySize = 4096;

using Entries = std::map<std::string, Bytes>;

template <typename Root>
const Root* verified(const Bytes& tables) {
  flatbuffers::Verifier verifier(tables.data(), tables.size(), kMaxNesting, kMaxEntries);
  return verifier.VerifyBuffer<Root>(nullptr) ? flatbuffers::GetRoot<Root>(tables.data()) : nullptr;
}

std::string key_of(const flatbuffers::String* key) {
  require(key != nullptr && key->size() <= kMaxKeySize, "a tensor's name is missing or too long");
  return key->str();
}

template <typename Root>
Bytes segment_of(const Root& root, uint32_t index, const Bytes& data) {
  const ptd::Segment& segment = *PteTables::entry(root.segments(), index, "segment");
  require(data.holds(segment.offset(), segment.size()), "the file is cut short in segment {}",
          index);
  return data.slice(segment.offset(), segment.size());
}

template <typename Root>
Entries named_entries(const Root& root, const Bytes& data) {
  Entries entries;
  for (const ptd::NamedSegment* named : items_of(root.named_data())) {
    entries[key_of(named->key())] = segment_of(root, named->segment(), data);
  }
  return entries;
}

}  // namespace

bool looks_like_ptd(const Bytes& file) {
  return file.size() >= 8 && file.view().substr(4, 4) == "FT01";
}

Entries read_ptd(const Bytes& file) {
  require(looks_like_ptd(file) && file.size() >= kHeaderEnd, "it is not a .ptd file");
  const auto size = file.read<uint64_t>(24);
  const uint64_t base = std::min<uint64_t>(file.read<uint64_t>(32), file.size());
  require(file.holds(kHeaderEnd, size) && size < FLATBUFFERS_MAX_BUFFER_SIZE - kHeaderEnd,
          "the file is cut short");
  const Bytes tables(std::string(file.slice(0, kHeaderEnd + size).view()));
  const Bytes data = file.slice(base, file.size() - base);

  // Only the older root has a fourth slot.
  const auto* old = verified<ptd::OldFile>(tables);
  if (old == nullptr || old->segments() == nullptr) {
    const auto* root = verified<ptd::File>(tables);
    require(root != nullptr, "its tables are damaged");
    return named_entries(*root, data);
  }
  Entries entries = named_entries(*old, data);
  for (const ptd::OldTensor* tensor : items_of(old->tensors())) {
    const Bytes segment = segment_of(*old, tensor->segment(), data);
    entries[key_of(tensor->name())] =
        segment.slice(tensor->offset(), segment.size() - tensor->offset());
  }
  return entries;
}

void attach_ptd(Host& host, const Bytes& file) {
  const Entries entries = read_ptd(file);
  for (Method& method : host.methods) {
    for (HostValue& value : method.values) {
      HostTensor& tensor = value.tensor;
      if (!tensor.extra || !tensor.extra->is_external) {
        continue;
      }
      if (const auto found = entries.find(tensor.extra->name.value_or(""));
          found != entries.end()) {
        require(found->second.holds(0, tensor.byte_size()),
                "`{}` has {} bytes, and the model needs {}", found->first, found->second.size(),
                tensor.byte_size());
        tensor.data = found->second.slice(0, tensor.byte_size());
      }
    }
  }
}

}  // namespace aneroid::executorch
