#pragma once

#include <string>
#include <string_view>

namespace aneroid {

/// What the rule `id` means, what it rests on and what to do; for an empty id, the list of rules.
std::string explain(std::string_view id, bool colour = false);

/// The same as a section of the manual; for an empty id, all of docs/rules.md.
std::string explain_in_markdown(std::string_view id);

}  // namespace aneroid
