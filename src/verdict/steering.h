#pragma once

#include "verdict/judge.h"

namespace aneroid {

/// Judges `given`, which `model` gave with `options` on the reference's steps.
///
/// Outputs may follow choices, such as a detector's best queries or a router's experts. Rounding
/// decides near ties either way, and all that follows them then differs. So a model that does not
/// agree is run again with the reference's choices. The scores that those are made from are judged
/// as further outputs, and that verdict stands if it agrees.
Agreements judge_in_full(const Judge& judge, const Model& model, const std::vector<Outputs>& given,
                         const RunOptions& options);

}  // namespace aneroid
