#include "formats/executorch/payload.h"

#include "formats/coreml/compiled.h"
#include "formats/coreml/package.h"
#include "formats/executorch/debug_info.h"
#include "formats/executorch/flat_folder.h"
#include "formats/json.h"
#include "support/content_hash.h"

namespace aneroid::executorch {
namespace {

constexpr std::string_view kReferenceMagic = "CMJR";
constexpr const char* kMetadata = "metadata.json";
constexpr const char* kPackage = "model.mlpackage/";
constexpr const char* kCompiled = "model.mlmodelc/";

Binding read_binding(const Json& json) {
  using Names = std::vector<std::string>;
  return {json.value("inputNames", Names()), json.at("outputNames").get<Names>()};
}

void read_metadata(const Json& json, Payload& payload) {
  payload.identifier = json.at("identifier").get<std::string>();
  for (const auto& method : member(json, "methods").items()) {
    payload.bindings[method.key()] = read_binding(method.value());
  }
  if (payload.bindings.empty()) {
    payload.bindings[""] = read_binding(json);
  }
}

Json write_metadata(const Payload& payload) {
  const auto old = payload.files.find(kMetadata);
  Json json = old == payload.files.end() ? Json::object() : parse_json(old->second.view());
  json.erase("identifier");
  json.erase("methods");
  for (const auto& [method, binding] : payload.bindings) {
    Json& entry = method.empty() ? json : json["methods"][method];
    entry["inputNames"] = binding.inputs;
    entry["outputNames"] = binding.outputs;
  }
  return json;
}

Program read_program(const FileTree& files) {
  if (const FileTree compiled = subtree(files, kCompiled); !compiled.empty()) {
    return coreml::read_compiled(compiled);
  }
  FileTree package = subtree(files, kPackage);
  require(!package.empty(), "it holds neither model.mlpackage nor model.mlmodelc");
  return coreml::read_package(std::move(package));
}

std::string identifier_of(const ContentHash& hash) {
  return "executorch_" + hash.uuid();
}

/// The metadata with its identifier, which is found only when its turn to be written comes.
Content identified(const Json& metadata, const ContentHash& hash) {
  const auto text_with = [metadata](const ContentHash& source) {
    Json complete = metadata;
    complete["identifier"] = identifier_of(source);
    return dump_json(complete);
  };
  Content content;
  content.append(text_with({}).size(), [=] { return Bytes(text_with(hash)); });
  return content;
}

}  // namespace

std::optional<PayloadReference> read_reference(const Bytes& bytes) {
  if (!bytes.view().starts_with(kReferenceMagic)) {
    return std::nullopt;
  }
  return reading_json("its reference to a shared model", [&] {
    const Json json = parse_json(bytes.view().substr(kReferenceMagic.size()));
    return PayloadReference{json.at("key").get<std::string>(),
                            json.at("functionName").get<std::string>()};
  });
}

Content write_reference(const PayloadReference& reference) {
  const Json json = {{"version", 1}, {"key", reference.key}, {"functionName", reference.function}};
  return Content(std::string(kReferenceMagic) + dump_json(json));
}

std::pair<Payload, Program> read_payload(const Bytes& bytes) {
  Payload payload{.files = unflatten_folder(bytes), .original = bytes};
  require(payload.files.contains(kMetadata), "it lacks {}", kMetadata);
  reading_json(kMetadata,
               [&] { read_metadata(parse_json(payload.files.at(kMetadata).view()), payload); });
  Program program = read_program(payload.files);
  return {std::move(payload), std::move(program)};
}

WrittenPayload write_payload(const Payload& payload, const Program& program) {
  if (!payload.original.empty()) {
    return {Content(payload.original), payload.shared_key};
  }
  // Only Apple's compiler makes a .mlmodelc, so a changed program is always written as a package.
  ContentTree files;
  for (const auto& [path, bytes] : payload.files) {
    if (!path.starts_with(kPackage) && !path.starts_with(kCompiled)) {
      files[path] = Content(bytes);
    }
  }
  for (auto& [path, content] : coreml::write_package(program)) {
    files[kPackage + path] = std::move(content);
  }
  prune_debug_info(files, program);

  const Json metadata = write_metadata(payload);
  files[kMetadata] = Content(dump_json(metadata));
  ContentHash hash;
  for (auto& [path, content] : files) {
    hash.add(Content(fmt::format("{} {}\n", path, content.size())));
    content = hash.add(content);
  }
  files[kMetadata] = identified(metadata, hash);
  return {flatten_folder(files), payload.shared_key.empty() ? "" : "coreml_" + identifier_of(hash)};
}

}  // namespace aneroid::executorch
