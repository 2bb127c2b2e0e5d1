#include "formats/coreml/wire.h"

#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "support/error.h"

namespace aneroid::coreml {
namespace {

using Wire = protozero::pbf_wire_type;

[[noreturn]] void fail_malformed() {
  fail("its protobuf is cut short or damaged");
}

void expect(bool holds) {
  if (!holds) {
    fail_malformed();
  }
}

}  // namespace

bool Fields::next() try {
  const char* start = reader_.data().data();
  if (!reader_.next()) {
    return false;
  }
  number_ = static_cast<int>(reader_.tag());
  wire_type_ = reader_.wire_type();
  if (wire_type_ == Wire::varint) {
    varint_ = reader_.get_uint64();
  } else if (wire_type_ == Wire::length_delimited) {
    const protozero::data_view view = reader_.get_view();
    payload_ = {view.data(), view.size()};
  } else {
    const char* value = reader_.data().data();
    reader_.skip();
    payload_ = {value, reader_.data().data()};
  }
  raw_ = {start, reader_.data().data()};
  return true;
} catch (const protozero::exception&) {
  fail_malformed();
}

std::string_view Fields::bytes() const {
  expect(wire_type_ == Wire::length_delimited);
  return payload_;
}

int64_t Fields::integer() const {
  expect(wire_type_ == Wire::varint);
  return static_cast<int64_t>(varint_);
}

double Fields::real() const {
  if (wire_type_ == Wire::fixed32) {
    float value = 0;
    std::memcpy(&value, payload_.data(), sizeof(value));
    return value;
  }
  expect(wire_type_ == Wire::fixed64);
  double value = 0;
  std::memcpy(&value, payload_.data(), sizeof(value));
  return value;
}

void Fields::append_integers(std::vector<int64_t>& values) const try {
  if (wire_type_ == Wire::varint) {
    values.push_back(integer());
    return;
  }
  const char* next = bytes().data();
  const char* end = next + payload_.size();
  while (next != end) {
    values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
  }
} catch (const protozero::exception&) {
  fail_malformed();
}

std::string_view Fields::fixed_bytes() const {
  expect(wire_type_ != Wire::varint);
  return payload_;
}

std::string_view bytes_field(std::string_view message, int number) {
  std::string_view found;
  for (Fields field(message); field.next();) {
    found = field.number() == number ? field.bytes() : found;
  }
  return found;
}

int64_t integer_field(std::string_view message, int number) {
  int64_t found = 0;
  for (Fields field(message); field.next();) {
    found = field.number() == number ? field.integer() : found;
  }
  return found;
}

std::vector<int64_t> integers_field(std::string_view message, int number) {
  std::vector<int64_t> values;
  for (Fields field(message); field.next();) {
    if (field.number() == number) {
      field.append_integers(values);
    }
  }
  return values;
}

Message& Message::bytes(int number, std::string_view value) {
  require(value.size() < (1U << 31), "the program is past protobuf's limit of 2 GiB");
  // protozero would reserve the exact size, which makes a run of appends quadratic in libc++.
  protozero::add_varint_to_buffer(&encoded_, (uint64_t{static_cast<uint32_t>(number)} << 3) | 2);
  protozero::add_varint_to_buffer(&encoded_, value.size());
  return raw(value);
}

Message& Message::text(int number, std::string_view value) {
  return value.empty() ? *this : bytes(number, value);
}

Message& Message::integer(int number, int64_t value) {
  if (value != 0) {
    protozero::pbf_writer(encoded_).add_int64(number, value);
  }
  return *this;
}

Message& Message::integers(int number, const std::vector<int64_t>& values) {
  protozero::pbf_writer(encoded_).add_packed_int64(number, values.begin(), values.end());
  return *this;
}

Message& Message::real(int number, double value) {
  protozero::pbf_writer(encoded_).add_double(number, value);
  return *this;
}

Message& Message::single(int number, float value) {
  protozero::pbf_writer(encoded_).add_float(number, value);
  return *this;
}

Message& Message::entry(int number, std::string_view key, std::string_view value) {
  return message(number, Message().bytes(1, key).bytes(2, value));
}

Message& Message::raw(std::string_view fields) {
  encoded_ += fields;
  return *this;
}

}  // namespace aneroid::coreml
