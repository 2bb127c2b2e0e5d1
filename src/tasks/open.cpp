#include "tasks/open.h"

#include "compiler/assemble.h"
#include "formats/read.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {

Model open_model(const Path& path, const std::vector<Path>& data) {
  Model model = read_model(path);
  if (model.source) {
    model = source_model(model.source, model.path);
  }
  for (const Path& file : data) {
    attach_data(model, file);
  }
  return model;
}

Model source_model(std::shared_ptr<const torch::ExportedProgram> program, const std::string& path) {
  Model model = with_context(path, [&] {
    return compiler::assemble_source({{"forward", lower::lower_program(*program)}});
  });
  model.path = path;
  model.source = std::move(program);
  return model;
}

void require_separate(const Path& output, const Model& input) {
  require(!overlap(output, input.path), "{}: writing it would change the input {}", output.string(),
          input.path);
}

void require_program(const Model& model) {
  if (model.host || !function_sites(model).empty()) {
    return;
  }
  const Program& program = model.programs.at(0);
  const std::string stages = join(program.stages, ", ", [](const Program& s) { return s.kind; });
  const bool is_network = contains(program.kind + stages, "neuralNetwork");
  fail("{}: it is a Core ML {}{}, not an ML Program. {}", model.path, program.kind,
       stages.empty() ? "" : " of " + stages,
       is_network ? "Convert the source model again with coremltools' convert_to=\"mlprogram\"."
                  : "Aneroid works on ML Programs, which coremltools makes of PyTorch and "
                    "TensorFlow models.");
}

}  // namespace aneroid
