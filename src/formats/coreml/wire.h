#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace aneroid::coreml {

/// Steps through the fields of a protobuf message, in place. Throws an Error if it is malformed,
/// or if a field is read as what it is not.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field; false at the end.
  bool next();

  int number() const { return number_; }
  /// A string, bytes or a nested message.
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }
  int64_t integer() const;
  /// A float or a double.
  double real() const;
  /// Appends the values of a repeated integer field, packed or not.
  void append_integers(std::vector<int64_t>& values) const;
  /// The bytes of a repeated float or double field, packed or not.
  std::string_view fixed_bytes() const;
  /// The whole field with its tag, for carrying along.
  std::string_view raw() const { return raw_; }

 private:
  protozero::pbf_reader reader_;
  int number_ = 0;
  protozero::pbf_wire_type wire_type_ = protozero::pbf_wire_type::unknown;
  uint64_t varint_ = 0;
  std::string_view payload_;
  std::string_view raw_;
};

/// The last string or message numbered `number`; empty if there is none.
std::string_view bytes_field(std::string_view message, int number);
/// The last integer numbered `number`; 0 if there is none.
int64_t integer_field(std::string_view message, int number);
/// The values of the repeated integer field `number`.
std::vector<int64_t> integers_field(std::string_view message, int number);

/// A protobuf message being written.
class Message {
 public:
  /// Written even when empty, as a nested message must be.
  Message& bytes(int number, std::string_view value);
  Message& message(int number, const Message& value) { return bytes(number, value.encoded_); }
  /// Left out when empty or zero, as protobuf does.
  Message& text(int number, std::string_view value);
  Message& integer(int number, int64_t value);
  Message& integers(int number, const std::vector<int64_t>& values);
  Message& real(int number, double value);
  Message& single(int number, float value);
  /// One entry of a map from strings.
  Message& entry(int number, std::string_view key, std::string_view value);
  /// Fields that are already encoded.
  Message& raw(std::string_view fields);

  const std::string& encoded() const { return encoded_; }

 private:
  std::string encoded_;
};

}  // namespace aneroid::coreml
