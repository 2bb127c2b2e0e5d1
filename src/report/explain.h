#pragma once

#include <string>
#include <string_view>

namespace aneroid {

/// What the rule `id` means, what it rests on and what to do; for an empty id, the list of rules.
std::string explain(std::string_view id, bool colour = false);

}  // namespace aneroid
