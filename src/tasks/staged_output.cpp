#include "tasks/staged_output.h"

#include "formats/read.h"
#include "formats/write.h"
#include "support/error.h"
#include "support/interruption.h"
#include "tasks/destinations.h"

namespace aneroid {
namespace {

Path checked(const Path& path, FileKind kind) {
  require(!path.empty(), "the output has no name");
  Destinations().add(path, kind);
  return without_trailing_slash(path);
}

TemporaryFolder folder_beside(const Path& path) {
  return with_context(path.string() + ": cannot write",
                      [&] { return TemporaryFolder(followed(path).parent_path() / ".aneroid"); });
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

StagedOutput::StagedOutput(const Path& path, FileKind kind)
    : kind_(kind), path_(checked(path, kind)), folder_(folder_beside(path_)) {}

Model StagedOutput::write(const Model& model) const {
  under_own_name(staged(), path_, [&] { write_model(model, staged()); });
  return read_back();
}

Model StagedOutput::write(const Bytes& file) const {
  under_own_name(staged(), path_, [&] { write_file(staged(), Content(file)); });
  return read_back();
}

Path StagedOutput::convert(CoreAi& core_ai, const std::vector<KeptBuffer>& buffers,
                           Sums sums) const {
  std::filesystem::remove_all(converted(sums));
  with_context(path_.string(), [&] { core_ai.write(staged(), buffers, sums, converted(sums)); });
  return converted(sums);
}

void StagedOutput::commit() const {
  const Path result = kind_ == FileKind::CoreAi ? converted(Sums::Plain) : staged();
  with_context(path_.string() + ": cannot write", [&] { require_nothing_lost(path_, result); });
  inputs_.require_unchanged();
  Interruptible::poll_now();
  move_into_place(result, path_);
}

Model StagedOutput::read_back() const {
  Model model = under_own_name(staged(), path_, [&] { return read_model(staged()); });
  model.path = path_.string();
  return model;
}

}  // namespace aneroid
