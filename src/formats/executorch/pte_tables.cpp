#include "formats/executorch/pte_tables.h"

#include <algorithm>

#include "formats/limits.h"

namespace aneroid::executorch {

PteTables::PteTables(Bytes file) : file_(std::move(file)), tables_(file_) {
  require(file_.size() >= 8, "the file is cut short");
  require(file_.view().substr(4, 4) == "ET12",
          "its format is `{}`, and Aneroid reads ExecuTorch's ET12", file_.view().substr(4, 4));
  read_header();
  require(tables_.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its tables take more than 2 GiB");
  if (reinterpret_cast<uintptr_t>(tables_.data()) % alignof(uint64_t) != 0) {
    tables_ = Bytes(std::string(tables_.view()));
  }
  // A table takes 4 bytes or more, so this count is only passed by tables that are shared.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(tables_.size() / 4);
  flatbuffers::Verifier verifier(tables_.data(), tables_.size(), kMaxNesting, max_tables);
  require(schema::VerifyFileBuffer(verifier), "its ExecuTorch tables are damaged or cut short");
  root_ = schema::GetFile(tables_.data());
  budget_ = 64 * tables_.size();
  known(root_, schema::File::VT_NAMED_DATA, "program table");
}

void PteTables::read_header() {
  if (file_.size() < 32 || file_.view().substr(8, 4) != "eh00") {
    return;
  }
  const auto size = file_.read<uint64_t>(16);
  require(size <= file_.size(), "the file is cut short: its tables need {} bytes, and it has {}",
          size, file_.size());
  tables_ = file_.slice(0, size);
  segment_base_ = file_.read<uint64_t>(24);
}

uint64_t PteTables::segment_alignment() const {
  constexpr uint64_t kDefault = 128;
  uint64_t starts = segment_base_ | 16384;
  uint64_t end = tables_.size();
  uint64_t widest_gap = 0;
  for (const schema::Segment* segment : items_of(root_->segments())) {
    const uint64_t start = segment_base_ + segment->offset();
    starts |= start;
    widest_gap = std::max(widest_gap, start > end ? start - end : 0);
    end = start + segment->size();
  }
  return widest_gap < kDefault ? kDefault : std::max(kDefault, starts & (0 - starts));
}

Bytes PteTables::segment(uint32_t index) const {
  const schema::Segment& segment = *entry(root_->segments(), index, "segment");
  if (segment.size() == 0) {
    return {};
  }
  require(segment_base_ != 0, "it has segments, but no header that says where");
  const uint64_t start = segment_base_ + segment.offset();
  require(start >= segment_base_ && file_.holds(start, segment.size()),
          "the file is cut short: segment {} needs {} bytes at offset {}, and the file has {}",
          index, segment.size(), start, file_.size());
  return file_.slice(start, segment.size());
}

Bytes PteTables::blob(const flatbuffers::Vector<flatbuffers::Offset<schema::Blob>>* blobs,
                      uint32_t index) const {
  const auto* data = entry(blobs, index, "inline buffer")->data();
  return data == nullptr ? Bytes() : tables_.slice(data->data() - tables_.data(), data->size());
}

Bytes PteTables::data(const schema::DataTable& table, uint32_t index, uint64_t size) const {
  require(table.offsets() != nullptr && index < table.offsets()->size(),
          "it refers to constant {}, which it lacks", index);
  const auto offset =
      tables_.read<uint64_t>(table.offsets()->Data() - tables_.data() + sizeof(uint64_t) * index);
  const Bytes whole = segment(table.segment());
  require(whole.holds(offset, size), "constant {} reaches past the end of its segment", index);
  return whole.slice(offset, size);
}

std::string PteTables::text(const flatbuffers::String* string) {
  spend(string == nullptr ? 0 : string->size());
  return string == nullptr ? "" : string->str();
}

void PteTables::spend(uint64_t size) {
  require(size <= budget_, "its tables repeat the same data far more often than a real model's");
  budget_ -= size;
}

void PteTables::note_unknown_slots(const flatbuffers::Table& table, flatbuffers::voffset_t last,
                                   std::string_view what) {
  const int end = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable());
  spend(end / 8);
  for (int slot = last + 2; slot + 2 <= end && unknown_.empty(); slot += 2) {
    if (table.GetOptionalFieldOffset(slot) != 0) {
      unknown_ = fmt::format("a field in its {} that is newer than Aneroid", what);
    }
  }
}

}  // namespace aneroid::executorch
