#include "formats/torch/archive.h"

#include <algorithm>
#include <utility>

#include "formats/torch/graph_json.h"
#include "ir/layout.h"

namespace aneroid::torch {
namespace {

constexpr std::string_view kSaveAgain =
    "load it with torch.export.load in torch 2.9 or later, and save it again";

/// The name of the archive's one program, or of the one called "model".
std::string program_name(const FileTree& files) {
  require(!files.contains("data.pkl"),
          "it is a pickle from torch.save or TorchScript, which Aneroid never opens; export the "
          "module with torch.export.export, and write it with torch.export.save");
  require(subtree(files, "data/aotinductor/").empty(),
          "it is an AOTInductor package, which holds compiled code and no graph; write the program "
          "with torch.export.save");
  const FileTree models = subtree(files, "models/");
  require(!models.empty(), "it was saved by torch 2.7 or earlier, with pickled weights; {}",
          kSaveAgain);
  require(models.size() == 1 || models.contains("model.json"),
          "it holds {} programs; save each to its own file", models.size());
  return models.contains("model.json") ? "model" : Path(models.begin()->first).stem().string();
}

ExportedProgram::Input read_attribute(const std::string& name, const FileTree& files,
                                      const std::string& folder, const Json& entry) {
  require(member(entry, "use_pickle") != true,
          "it is pickled, which Aneroid never opens. For a tensor subclass, call "
          "torchao.utils.unwrap_tensor_subclass before exporting");
  const ValueInfo info = read_tensor_info(entry.at("tensor_meta")).as_reals();
  const std::string path = folder + entry.at("path_name").get<std::string>();
  require(files.contains(path) && info.type.is_static(), "its data, {}, is missing", path);
  if (element_count(info.type.shape) == 0) {
    return {name, Tensor::zeros(info.type.dtype, info.type.shape)};
  }
  const Bytes& storage = files.at(path);
  require(!storage.empty(), "it has no data; the module was exported with fake or meta tensors");
  require(info.storage_offset >= 0 && std::cmp_less(info.storage_offset, storage.size()),
          "it starts outside its data");
  const uint64_t skipped = byte_size(info.type.dtype, info.storage_offset);
  return {name,
          gather_strided(info.type.dtype, info.type.shape, info.strides,
                         storage.slice(skipped, storage.size() - skipped)),
          ExportedProgram::Storage{path, false, info.storage_offset, info.strides}};
}

}  // namespace

bool is_archive(const FileTree& files) {
  return std::ranges::any_of(
      std::array{"archive_format", "serialized_exported_program.json", "data.pkl"},
      [&](const char* name) { return files.contains(name); });
}

ExportedProgram read_archive(const FileTree& files) {
  const std::string name = program_name(files);
  const std::string graph = fmt::format("models/{}.json", name);
  require(files.contains(graph), "it lacks {}", graph);
  require(!files.contains("byteorder") || files.at("byteorder").view().starts_with("little"),
          "it was saved on a big-endian machine");
  std::map<std::string, Json> indices;
  for (const std::string_view kind : {"weights", "constants"}) {
    const std::string index = fmt::format("data/{}/{}_{}_config.json", kind, name, kind);
    require(files.contains(index), "it was saved by torch 2.8, with pickled weights; {}",
            kSaveAgain);
    indices[fmt::format("data/{}/", kind)] =
        with_context(index, [&] { return parse_json(files.at(index).view()); });
  }
  return read_program_json(files.at(graph).view(), [&](const std::string& attribute) {
    for (const auto& [folder, index] : indices) {
      if (const Json& entry = member(member(index, "config"), attribute); !entry.is_null()) {
        return read_attribute(attribute, files, folder, entry);
      }
    }
    fail("the archive does not hold it");
  });
}

ExportedProgram read_program(std::string_view json,
                             const std::map<std::string, Tensor>& attributes) {
  return read_program_json(json, [&](const std::string& attribute) {
    require(attributes.contains(attribute), "it was not given");
    return ExportedProgram::Input{attribute, attributes.at(attribute)};
  });
}

}  // namespace aneroid::torch
