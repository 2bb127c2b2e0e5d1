#pragma once

#include <string>
#include <vector>

#include "formats/executorch/program_generated.h"
#include "support/bytes.h"
#include "support/error.h"

namespace aneroid::executorch {

/// The items of a vector that may be absent.
template <typename T>
auto items_of(const flatbuffers::Vector<T>* vector) {
  struct Range {
    typename flatbuffers::Vector<T>::const_iterator first{nullptr, 0};
    typename flatbuffers::Vector<T>::const_iterator last{nullptr, 0};
    auto begin() const { return first; }
    auto end() const { return last; }
  };
  return vector == nullptr ? Range{} : Range{vector->begin(), vector->end()};
}

/// Careful access to the tables of a verified .pte file, and to the data that they point to.
class PteTables {
 public:
  /// Checks the header and runs the FlatBuffers verifier.
  explicit PteTables(Bytes file);

  const schema::File& root() const { return *root_; }
  /// The least alignment that would put each segment where it is.
  uint64_t segment_alignment() const;
  /// What was met so far that Aneroid cannot write back; empty if nothing.
  const std::string& unknown_content() const { return unknown_; }

  Bytes segment(uint32_t index) const;
  Bytes blob(const flatbuffers::Vector<flatbuffers::Offset<schema::Blob>>* blobs,
             uint32_t index) const;
  /// The `size` bytes at entry `index` of `table`.
  Bytes data(const schema::DataTable& table, uint32_t index, uint64_t size) const;

  /// Notes it if `table` uses a slot after `last`, the last that Aneroid knows.
  template <typename T>
  const T& known(const T* table, flatbuffers::voffset_t last, std::string_view what) {
    require(table != nullptr, "its {} is missing", what);
    note_unknown_slots(*reinterpret_cast<const flatbuffers::Table*>(table), last, what);
    return *table;
  }

  void note_unknown(std::string what) { unknown_ = std::move(what); }

  /// Entry `index` of `vector`.
  template <typename T>
  static auto entry(const flatbuffers::Vector<T>* vector, uint64_t index, std::string_view what) {
    require(vector != nullptr && index < vector->size(), "it refers to {} {}, which it lacks", what,
            index);
    return vector->Get(index);
  }

  std::string text(const flatbuffers::String* string);

  template <typename To, typename From>
  std::vector<To> numbers(const flatbuffers::Vector<From>* vector) {
    const size_t count = vector == nullptr ? 0 : vector->size();
    spend(count);
    std::vector<To> result(count);
    for (size_t i = 0; i < count; ++i) {
      // The verifier does not check that 8-byte elements are aligned.
      From number;
      std::memcpy(&number, vector->Data() + i * sizeof(From), sizeof(From));
      result[i] = static_cast<To>(number);
    }
    return result;
  }

  /// Counts bytes copied out. Tables may share a vector, so a small file could ask for any amount.
  void spend(uint64_t size);

 private:
  void read_header();
  void note_unknown_slots(const flatbuffers::Table& table, flatbuffers::voffset_t last,
                          std::string_view what);

  Bytes file_;
  Bytes tables_;
  uint64_t segment_base_ = 0;
  uint64_t budget_ = 0;
  const schema::File* root_ = nullptr;
  std::string unknown_;
};

}  // namespace aneroid::executorch
