#pragma once

#include "formats/coreml/weights.h"
#include "formats/coreml/wire.h"
#include "ir/function.h"

namespace aneroid::coreml {

/// Reads a MIL Function, leaving its name and signature to the caller.
Function read_function(const Bytes& message, WeightReader& weights);
Message write_function(const Function& function, WeightWriter& weights);

/// Reads one entry of a map of attributes.
Attribute read_attribute(const Bytes& entry, WeightReader& weights);
/// Writes a map of attributes as the field `number`.
Message write_attributes(int number, const std::vector<Attribute>& attributes,
                         WeightWriter& weights);

}  // namespace aneroid::coreml
