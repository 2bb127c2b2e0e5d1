#pragma once

#include <string_view>

#include "formats/coreml/wire.h"
#include "ir/signature.h"

namespace aneroid::coreml {

/// The field numbers of a signature's parts, which differ between a model and a function.
struct SignatureFields {
  int inputs;
  int outputs;
  int states;
  int predicted_label;
  int predicted_probabilities;
};

constexpr SignatureFields kModelSignature = {1, 10, 13, 11, 12};
constexpr SignatureFields kFunctionSignature = {2, 3, 6, 4, 5};

/// Adds `field` to `signature`. False if it is none of `numbers`.
bool read_signature_field(const Fields& field, const SignatureFields& numbers,
                          Signature& signature);

Message write_signature(const Signature& signature, const SignatureFields& numbers);

}  // namespace aneroid::coreml
