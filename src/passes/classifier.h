#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/function.h"

namespace aneroid::passes {

using ClassLabels = std::variant<std::vector<std::string>, std::vector<int64_t>>;

/// Has the function give the likeliest label and each label's probability in place of its first
/// output, which gets a softmax unless a softmax or a sigmoid made it. Throws an Error unless that
/// has a score for each label.
void add_classifier(Function& function, const ClassLabels& labels);

/// Undoes that, or what coremltools did, so that it gives what its module does. Returns whether it
/// was a classifier.
bool remove_classifier(Function& function);

}  // namespace aneroid::passes
