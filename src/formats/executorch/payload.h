#pragma once

#include <optional>
#include <string>

#include "ir/host.h"
#include "ir/program.h"

// What ExecuTorch's Core ML delegate is given: a folder flattened into one run of bytes, or a
// reference to one that several methods share.

namespace aneroid::executorch {

constexpr std::string_view kCoreMlBackend = "CoreMLBackend";

struct PayloadReference {
  /// In the file's named data.
  std::string key;
  std::string function;
};

/// The reference that `bytes` are, if they are one.
std::optional<PayloadReference> read_reference(const Bytes& bytes);
Content write_reference(const PayloadReference& reference);

/// Reads a flattened folder, and the program in it.
std::pair<Payload, Program> read_payload(const Bytes& bytes);

struct WrittenPayload {
  Content content;
  /// What references to it must use as their key.
  std::string shared_key;
};

/// The payload as it was read, unless the program has changed. A changed one gets an identifier
/// from its content, because a device that knows the old identifier would run its cached model.
WrittenPayload write_payload(const Payload& payload, const Program& program);

}  // namespace aneroid::executorch
