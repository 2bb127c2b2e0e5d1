#pragma once

#include "runtime/twins/twin.h"

namespace aneroid::twins {

/// Attention that is spelt out: the product `scoring`, then `chain`, a softmax along the last axis,
/// and the product `mixing`. Nothing may be rounded on the way. The scores are never stored whole.
/// Gives nothing unless the chain only scales them and adds a mask.
std::optional<Strided> attend_as_spelt(const Inputs& scoring, const Chain& chain,
                                       const Inputs& mixing);

}  // namespace aneroid::twins
