#pragma once

#include "runtime/session.h"
#include "runtime/twins/twin.h"

// What others have published of the Neural Engine's arithmetic. docs/running.md says which parts
// were recorded on a device, and which are inferred.

namespace aneroid::engine {

/// The scale of the activations of `layer`, if they and its weights are both int8, which the engine
/// sums as integers.
std::optional<float> int8_scale(const Function& function, const UseDef& uses, const Op& layer,
                                twins::WeightCache& weights);

/// The twin of an fp16 layer that sums as the engine does. `int8_scale` is as above.
twins::Twin layer_twin(const twins::Site& site, std::optional<float> int8_scale);

/// For each of fp16's bit patterns, what the engine's table gives for it; null if the op has none.
const std::vector<float>* table_of(std::string_view type);

/// Whether `with_engine_result` rounds the result of `op`, so that nothing before it should.
bool rounds_result(const Op& op, Numerics numerics);

/// `result`, the fp16 result of `call` as a session stores it, as the engine would give it.
Tensor with_engine_result(const SessionOptions& options, const OpCall& call, Tensor result);

}  // namespace aneroid::engine
