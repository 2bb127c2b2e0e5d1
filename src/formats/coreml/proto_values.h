#pragma once

#include <string_view>

#include "formats/coreml/weights.h"
#include "formats/coreml/wire.h"
#include "ir/function.h"

namespace aneroid::coreml {

/// Reads a MIL ValueType. Sets `lossy` if the message says more than a Type can.
Type read_type(std::string_view message, bool& lossy);
Message write_type(const Type& type);

/// Reads a MIL Value, which `message` keeps alive.
Literal read_literal(const Bytes& message, WeightReader& weights);
/// Writes a MIL Value. A constant goes to a weight file if it came from one, or if `to_file`.
Message write_literal(const Literal& literal, bool to_file, WeightWriter& weights);

}  // namespace aneroid::coreml
