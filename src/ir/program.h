#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/function.h"
#include "support/files.h"

namespace aneroid {

/// One Core ML model: an ML Program, a pipeline of models, or a kind that is only carried along.
struct Program {
  /// Core ML's name for the kind of model: "mlProgram", "pipeline", "neuralNetwork" and so on.
  std::string kind = "mlProgram";
  int specification_version = 9;

  /// An ML Program's functions.
  std::vector<Function> functions;
  /// Set only when the description lists each function, as a multifunction model's does.
  std::string default_function;
  std::vector<Attribute> attributes;

  /// A pipeline's models, in order, each reading features by name from those before it.
  std::vector<Program> stages;
  /// This model's name within its pipeline, if it has one.
  std::string stage_name;
  /// How an app calls a model that has no functions.
  Signature signature;

  /// The description's user-defined metadata.
  std::map<std::string, std::string> metadata;
  /// Why some weights cannot be read and how to get them; empty if all can.
  std::string missing_weights;

  /// What the file holds that Aneroid has no use for, kept to be written back.
  struct Carried {
    std::string model_fields;
    std::string description_fields;
    std::string metadata_fields;
    std::string program_fields;
    std::string pipeline_fields;
    bool has_metadata = false;
    /// A package's or compiled folder's files, other than the program and its weights.
    FileTree files;
    /// The path of the program's own file among them.
    std::string model_path;
  } carried;

  bool is_ml_program() const { return kind == "mlProgram"; }
  /// The function called `name`, or the default one if `name` is empty. Throws an Error that lists
  /// the functions if there is none such.
  const Function& function(std::string_view name = {}) const;
  Function& function(std::string_view name = {});
};

}  // namespace aneroid
