#include "tasks/staged_output.h"

#include "formats/read.h"
#include "formats/write.h"
#include "support/error.h"

namespace aneroid {
namespace {

Path checked(const Path& path, bool is_pte) {
  const Path target = without_trailing_slash(path);
  const std::string_view kind = is_pte ? ".pte" : ".mlpackage";
  for (const std::string_view other :
       {".pte", ".mlpackage", ".mlmodelc", ".mlmodel", ".mil", ".pt2"}) {
    require(other == kind || target.extension() != other,
            "{}: this model can only be written as a {}", path.string(), kind);
  }
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(target, ignored);
  // Replacing any other folder would delete what it holds.
  const bool is_replaceable =
      !is_pte && (std::filesystem::is_empty(target, ignored) ||
                  std::filesystem::exists(target / "Manifest.json", ignored));
  require(!is_folder || is_replaceable, "{}: cannot write: it is a folder{}", path.string(),
          is_pte ? "" : ", and not a .mlpackage");
  return target;
}

TemporaryFolder folder_beside(const Path& path) {
  return with_context(path.string() + ": cannot write",
                      [&] { return TemporaryFolder(path.parent_path() / ".aneroid"); });
}

/// Calls `work`, and has any Error name `path` instead of `staged`.
template <typename Work>
auto under_own_name(const Path& staged, const Path& path, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const std::string prefix = staged.string() + ": ";
    fail("{}: {}", path.string(),
         message.starts_with(prefix) ? message.substr(prefix.size()) : message);
  }
}

}  // namespace

StagedOutput::StagedOutput(const Path& path, bool is_pte)
    : path_(checked(path, is_pte)), folder_(folder_beside(path_)) {}

Model StagedOutput::write(const Model& model) const {
  under_own_name(staged(), path_, [&] { write_model(model, staged()); });
  return read_back();
}

Model StagedOutput::write(const Bytes& file) const {
  under_own_name(staged(), path_, [&] { write_file(staged(), Content(file)); });
  return read_back();
}

Model StagedOutput::read_back() const {
  Model model = under_own_name(staged(), path_, [&] { return read_model(staged()); });
  model.path = path_.string();
  return model;
}

}  // namespace aneroid
