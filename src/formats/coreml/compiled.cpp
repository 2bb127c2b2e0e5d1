#include "formats/coreml/compiled.h"

#include <algorithm>

#include "formats/coreml/mil_text.h"
#include "formats/json.h"
#include "formats/limits.h"

namespace aneroid::coreml {
namespace {

constexpr const char* kText = "model.mil";

std::string text_member(const Json& json, const std::string& key) {
  const Json& value = member(json, key);
  return value.is_string() ? value.get<std::string>() : "";
}

void describe_image(const Json& schema, Feature& feature) {
  const std::string color = text_member(schema, "colorspace");
  feature.kind = Feature::Kind::Image;
  if (color == "RGB" || color == "BGR") {
    feature.color = color == "RGB" ? Feature::Color::Rgb : Feature::Color::Bgr;
  } else {
    feature.color = feature.dtype == DType::F16 ? Feature::Color::GrayHalf : Feature::Color::Gray;
  }
  // MIL sees an image as [1, channels, height, width].
  const auto keep_plane = [](auto& axes) {
    axes.erase(axes.begin(), axes.end() - std::min<int64_t>(2, std::ssize(axes)));
  };
  keep_plane(feature.shape);
  keep_plane(feature.ranges);
  std::ranges::for_each(feature.enumerated, keep_plane);
}

/// Adds what only the schemas say, and puts the features in their order, which is the app's.
void apply_schemas(const Json& schemas, std::vector<Feature>& features) {
  auto next = features.begin();
  for (const Json& schema : schemas) {
    const auto found =
        std::ranges::find(next, features.end(), text_member(schema, "name"), &Feature::name);
    if (found == features.end()) {
      continue;
    }
    std::rotate(next, found, found + 1);
    next->is_optional = text_member(schema, "isOptional") == "1";
    if (text_member(schema, "type") == "Image") {
      describe_image(schema, *next);
    }
    ++next;
  }
}

void apply_metadata(const Json& metadata, Program& program) {
  for (const auto& entry : member(metadata, "userDefinedMetadata").items()) {
    program.metadata[entry.key()] = entry.value().get<std::string>();
  }
  const std::string preferred = text_member(metadata, "defaultFunctionName");
  if (!preferred.empty() && program.is_ml_program()) {
    program.default_function = program.function(preferred).name;
  }
  if (const Json& version = member(metadata, "specificationVersion"); version.is_number_integer()) {
    program.specification_version = version.get<int>();
  }
  Signature& signature = program.is_ml_program() ? program.function().signature : program.signature;
  apply_schemas(member(metadata, "inputSchema"), signature.inputs);
  apply_schemas(member(metadata, "outputSchema"), signature.outputs);
}

/// A pipeline takes what no earlier stage makes, and gives what no later stage takes.
Signature derive_pipeline_signature(const std::vector<Program>& stages) {
  Signature whole;
  std::vector<Feature> made;
  for (const Program& stage : stages) {
    const Signature& own = stage.is_ml_program() ? stage.function().signature : stage.signature;
    for (const Feature& input : own.inputs) {
      if (find_feature(made, input.name) == nullptr &&
          find_feature(whole.inputs, input.name) == nullptr) {
        whole.inputs.push_back(input);
      }
      std::erase_if(whole.outputs,
                    [&](const Feature& output) { return output.name == input.name; });
    }
    made.insert(made.end(), own.outputs.begin(), own.outputs.end());
    whole.outputs.insert(whole.outputs.end(), own.outputs.begin(), own.outputs.end());
  }
  return whole;
}

/// Stages have a weight file each, all of one name, where a package has one folder for them all.
void prefix_weight_files(Program& stage, const std::string& prefix) {
  const auto rename = [&](LiteralPtr& literal) {
    if (literal && literal->blob) {
      auto renamed = std::make_shared<Literal>(*literal);
      renamed->blob->file.insert(renamed->blob->file.rfind('/') + 1, prefix);
      literal = renamed;
    }
  };
  for (Function& function : stage.functions) {
    std::ranges::for_each(function.values, rename, &Value::literal);
    for_each_op(function.body,
                [&](Op& op) { std::ranges::for_each(op.attributes, rename, &Attribute::value); });
  }
  for (Program& inner : stage.stages) {
    prefix_weight_files(inner, prefix);
  }
}

Program read_compiled_folder(const FileTree& files, const FileFinder& find_outside, int depth);

Program read_compiled_pipeline(const FileTree& files, const FileFinder& find, int depth) {
  require(depth < kMaxNesting, "pipelines nest more than {} deep", kMaxNesting);
  Program pipeline{.kind = "pipeline", .specification_version = 0};
  for (int i = 0;; ++i) {
    const std::string folder = fmt::format("model{}", i);
    const FileTree own = subtree(files, folder + "/");
    if (own.empty()) {
      break;
    }
    Program stage =
        with_context(folder, [&] { return read_compiled_folder(own, find, depth + 1); });
    prefix_weight_files(stage, folder + "-");
    pipeline.specification_version =
        std::max(pipeline.specification_version, stage.specification_version);
    if (!stage.missing_weights.empty()) {
      pipeline.missing_weights = stage.missing_weights;
    }
    pipeline.stages.push_back(std::move(stage));
  }
  pipeline.signature = derive_pipeline_signature(pipeline.stages);
  return pipeline;
}

Program read_compiled_folder(const FileTree& files, const FileFinder& find_outside, int depth) {
  const FileFinder find = [&](const std::string& path) {
    const auto found = files.find(path);
    return found == files.end() ? find_outside(path) : found->second;
  };
  if (const auto text = files.find(kText); text != files.end()) {
    require(!is_lfs_pointer(text->second), "{} is a Git LFS pointer; run `git lfs pull`", kText);
    return with_context(kText, [&] { return parse_mil(text->second.view(), find); });
  }
  if (!subtree(files, "model0/").empty()) {
    return read_compiled_pipeline(files, find, depth);
  }
  return {.kind = files.contains("model.espresso.net") ? "neuralNetwork"
                                                       : "compiled model without MIL text",
          .specification_version = 0};
}

}  // namespace

bool is_compiled(const FileTree& files) {
  return files.contains(kText) || files.contains("coremldata.bin") ||
         files.contains("model0/model.mil");
}

Program read_compiled(const FileTree& files) {
  Program program = read_compiled_folder(files, find_in({}), 0);
  const auto metadata = files.find("metadata.json");
  if (metadata != files.end() && !is_lfs_pointer(metadata->second)) {
    reading_json("metadata.json", [&] {
      const Json json = parse_json(metadata->second.view());
      apply_metadata(json.is_array() && !json.empty() ? json[0] : json, program);
    });
  }
  return program;
}

}  // namespace aneroid::coreml
