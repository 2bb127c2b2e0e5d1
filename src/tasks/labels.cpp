#include "tasks/labels.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {

std::vector<std::string> read_labels(const Path& file) {
  return with_context(file.string(), [&] {
    std::string text = utf8_text(map_file(file).view());
    std::ranges::replace(text, '\r', '\n');
    std::vector<std::string> labels;
    for (const std::string_view line : split(text, '\n')) {
      if (const size_t first = line.find_first_not_of(" \t"); first != std::string_view::npos) {
        labels.emplace_back(line.substr(first, line.find_last_not_of(" \t") + 1 - first));
      }
    }
    require(!labels.empty(), "it has no labels");
    return labels;
  });
}

}  // namespace aneroid
