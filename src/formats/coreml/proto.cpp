#include "formats/coreml/proto.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/coreml/proto_features.h"
#include "formats/coreml/proto_function.h"
#include "formats/coreml/source_lines.h"
#include "formats/limits.h"
#include "support/error.h"

namespace aneroid::coreml {
namespace {

enum ModelField { kVersion = 1, kDescription = 2, kPipeline = 202, kMlProgram = 502 };
enum DescriptionField { kFunctions = 20, kDefaultFunction = 21, kMetadata = 100 };
enum ProgramField { kProgramVersion = 1, kProgramFunctions = 2, kProgramAttributes = 4 };
enum { kUserDefined = 100 };

using ModelKind = std::pair<int, std::string_view>;

constexpr std::array<ModelKind, 37> kModelKinds = {{
    {200, "pipelineClassifier"},
    {201, "pipelineRegressor"},
    {kPipeline, "pipeline"},
    {300, "glmRegressor"},
    {301, "supportVectorRegressor"},
    {302, "treeEnsembleRegressor"},
    {303, "neuralNetworkRegressor"},
    {304, "bayesianProbitRegressor"},
    {400, "glmClassifier"},
    {401, "supportVectorClassifier"},
    {402, "treeEnsembleClassifier"},
    {403, "neuralNetworkClassifier"},
    {404, "kNearestNeighborsClassifier"},
    {500, "neuralNetwork"},
    {501, "itemSimilarityRecommender"},
    {kMlProgram, "mlProgram"},
    {555, "customModel"},
    {556, "linkedModel"},
    {560, "classConfidenceThresholding"},
    {600, "oneHotEncoder"},
    {601, "imputer"},
    {602, "featureVectorizer"},
    {603, "dictVectorizer"},
    {604, "scaler"},
    {606, "categoricalMapping"},
    {607, "normalizer"},
    {609, "arrayFeatureExtractor"},
    {610, "nonMaximumSuppression"},
    {900, "identity"},
    {2000, "textClassifier"},
    {2001, "wordTagger"},
    {2002, "visionFeaturePrint"},
    {2003, "soundAnalysisPreprocessing"},
    {2004, "gazetteer"},
    {2005, "wordEmbedding"},
    {2006, "audioFeaturePrint"},
    {3000, "serializedModel"},
}};

void read_metadata(std::string_view message, Program& program) {
  program.carried.has_metadata = true;
  for (Fields field(message); field.next();) {
    if (field.number() == kUserDefined) {
      program.metadata[std::string(bytes_field(field.bytes(), 1))] = bytes_field(field.bytes(), 2);
    } else {
      program.carried.metadata_fields += field.raw();
    }
  }
}

/// Gives each listed function its signature, and puts the functions in the order of the list.
void read_function_descriptions(const std::vector<std::string_view>& listed, Program& program) {
  auto next = program.functions.begin();
  for (const std::string_view description : listed) {
    const std::string_view name = bytes_field(description, 1);
    const auto found = std::ranges::find(next, program.functions.end(), name, &Function::name);
    require(found != program.functions.end(),
            "its description lists a function `{}` that the program lacks", name);
    std::iter_swap(next, found);
    for (Fields field(description); field.next();) {
      if (field.number() != 1 &&
          !read_signature_field(field, kFunctionSignature, next->signature)) {
        next->signature.unknown_fields += field.raw();
      }
    }
    ++next;
  }
}

void read_description(std::string_view message, Program& program) {
  Signature signature;
  std::vector<std::string_view> listed;
  for (Fields field(message); field.next();) {
    if (field.number() == kFunctions && program.is_ml_program()) {
      listed.push_back(field.bytes());
    } else if (field.number() == kDefaultFunction && program.is_ml_program()) {
      program.default_function = field.bytes();
    } else if (field.number() == kMetadata) {
      read_metadata(field.bytes(), program);
    } else if (!read_signature_field(field, kModelSignature, signature)) {
      program.carried.description_fields += field.raw();
    }
  }
  read_function_descriptions(listed, program);
  if (!listed.empty() && program.default_function.empty()) {
    program.default_function = program.functions.front().name;
  }
  const bool describes_main = program.is_ml_program() && listed.empty();
  (describes_main ? program.function().signature : program.signature) = std::move(signature);
}

Message write_description(const Program& program) {
  const bool describes_main = program.is_ml_program() && program.default_function.empty();
  Message message = write_signature(
      describes_main ? program.function().signature : program.signature, kModelSignature);
  for (const Function& function : program.functions) {
    if (!describes_main && function.signature != Signature{}) {
      const Message signature = write_signature(function.signature, kFunctionSignature);
      message.message(kFunctions, Message().text(1, function.name).raw(signature.encoded()));
    }
  }
  Message metadata = Message().raw(program.carried.metadata_fields);
  for (const auto& [key, value] : metadata_with_source_lines(program)) {
    metadata.entry(kUserDefined, key, value);
  }
  if (program.carried.has_metadata || !metadata.encoded().empty()) {
    message.message(kMetadata, metadata);
  }
  return message.text(kDefaultFunction, program.default_function)
      .raw(program.carried.description_fields);
}

void read_ml_program(const Bytes& message, WeightReader& weights, Program& program) {
  for (Fields field(message.view()); field.next();) {
    if (field.number() == kProgramFunctions) {
      const std::string name(bytes_field(field.bytes(), 1));
      program.functions.push_back(with_context(fmt::format("function `{}`", name), [&] {
        return read_function(message.share(bytes_field(field.bytes(), 2)), weights);
      }));
      program.functions.back().name = name;
    } else if (field.number() == kProgramAttributes) {
      program.attributes.push_back(read_attribute(message.share(field.bytes()), weights));
    } else if (field.number() != kProgramVersion || field.integer() != 1) {
      program.carried.program_fields += field.raw();
    }
  }
  require(!program.functions.empty(), "its ML Program has no functions");
  std::ranges::sort(program.functions, {}, &Function::name);
  std::ranges::sort(program.attributes, {}, &Attribute::name);
  const auto twin = std::ranges::adjacent_find(program.functions, {}, &Function::name);
  require(twin == program.functions.end(), "two of its functions have the same name");
}

Message write_ml_program(const Program& program, WeightWriter& weights) {
  Message message = Message().integer(kProgramVersion, 1);
  for (const Function& function : program.functions) {
    message.entry(kProgramFunctions, function.name, write_function(function, weights).encoded());
  }
  return message.raw(write_attributes(kProgramAttributes, program.attributes, weights).encoded())
      .raw(program.carried.program_fields);
}

Program read_model(const Bytes& message, WeightReader& weights, int depth);

void read_pipeline(const Bytes& message, WeightReader& weights, int depth, Program& program) {
  std::vector<std::string> names;
  for (Fields field(message.view()); field.next();) {
    if (field.number() == 1) {
      program.stages.push_back(with_context(fmt::format("stage {}", program.stages.size()), [&] {
        return read_model(message.share(field.bytes()), weights, depth + 1);
      }));
    } else if (field.number() == 2) {
      names.push_back(field.text());
    } else {
      program.carried.pipeline_fields += field.raw();
    }
  }
  for (size_t i = 0; i < std::min(names.size(), program.stages.size()); ++i) {
    program.stages[i].stage_name = names[i];
  }
}

Program read_model(const Bytes& message, WeightReader& weights, int depth) {
  require(depth < kMaxNesting, "pipelines nest more than {} deep", kMaxNesting);
  Program program{.kind = ""};
  for (Fields field(message.view()); field.next();) {
    const auto* kind = std::ranges::find(kModelKinds, field.number(), &ModelKind::first);
    if (kind != kModelKinds.end()) {
      require(program.kind.empty(), "it holds two models in one message");
      program.kind = kind->second;
    }
    if (field.number() == kMlProgram) {
      read_ml_program(message.share(field.bytes()), weights, program);
    } else if (kind != kModelKinds.end() && field.number() <= kPipeline) {
      // A classifier or regressor wraps its pipeline in one more message.
      const bool is_wrapped = field.number() != kPipeline;
      const std::string_view body = is_wrapped ? bytes_field(field.bytes(), 1) : field.bytes();
      read_pipeline(message.share(body), weights, depth, program);
    } else if (field.number() != kVersion && field.number() != kDescription) {
      program.carried.model_fields += field.raw();
    }
  }
  require(!program.kind.empty() || !program.carried.model_fields.empty(),
          "its protobuf is cut short: it holds a description but no model");
  program.kind = program.kind.empty() ? "model of an unknown kind" : program.kind;
  program.specification_version = static_cast<int>(integer_field(message.view(), kVersion));
  read_description(bytes_field(message.view(), kDescription), program);
  take_source_lines(program);
  program.missing_weights = weights.missing();
  return program;
}

Message write_model(const Program& program, WeightWriter& weights) {
  Message message = Message().integer(kVersion, program.specification_version);
  message.message(kDescription, write_description(program));
  if (program.is_ml_program()) {
    message.message(kMlProgram, write_ml_program(program, weights));
  } else if (program.kind.starts_with("pipeline")) {
    const bool named = std::ranges::any_of(
        program.stages, [](const Program& stage) { return !stage.stage_name.empty(); });
    Message pipeline = Message().raw(program.carried.pipeline_fields);
    for (const Program& stage : program.stages) {
      pipeline.message(1, write_model(stage, weights));
      if (named) {
        pipeline.bytes(2, stage.stage_name);
      }
    }
    const auto* kind = std::ranges::find(kModelKinds, program.kind, &ModelKind::second);
    ANEROID_ASSERT(kind != kModelKinds.end());
    message.message(kind->first,
                    kind->first == kPipeline ? pipeline : Message().message(1, pipeline));
  } else {
    require(!program.carried.model_fields.empty(),
            "a compiled {} cannot be written as a package; start from its .mlpackage",
            program.kind);
  }
  return message.raw(program.carried.model_fields);
}

}  // namespace

bool looks_like_proto(const Bytes& file) {
  // The specification version, below 128, and then a field of bytes or the isUpdatable flag.
  return file.size() >= 3 && file.data()[0] == 0x08 && file.data()[1] < 0x80 &&
         ((file.data()[2] & 7) == 2 || file.data()[2] == 0x50);
}

Program read_proto(const Bytes& file, FileFinder find_weights) {
  WeightReader weights(std::move(find_weights));
  return read_model(file, weights, 0);
}

WrittenProto write_proto(const Program& program) {
  WeightWriter weights(!program.missing_weights.empty());
  std::string model = write_model(program, weights).encoded();
  return {std::move(model), weights.files()};
}

}  // namespace aneroid::coreml
