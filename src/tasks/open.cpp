#include "tasks/open.h"

#include "compiler/assemble.h"
#include "formats/read.h"
#include "support/error.h"
#include "support/text.h"
#include "tasks/destinations.h"

namespace aneroid {

Model open_model(const Path& path, const std::vector<Path>& data) {
  Model model = read_model(path);
  if (model.source) {
    InputFiles files = std::move(model.files);
    model = compiler::source_model(model.source, model.path);
    model.files = std::move(files);
  }
  for (const Path& file : data) {
    attach_data(model, file);
  }
  return model;
}

void require_separate(const Path& output, const Model& input) {
  Destinations destinations;
  destinations.protect(input);
  destinations.require_apart(output);
}

}  // namespace aneroid
