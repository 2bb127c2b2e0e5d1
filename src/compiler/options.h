#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/app_interface.h"
#include "formats/torch/exported.h"
#include "support/progress.h"
#include "verdict/agreement.h"

// What the compiler is given, and what it says of each method.
namespace aneroid {

/// How the host of a .pte serves a program that takes a sequence a few tokens at a time.
struct Stepping {
  /// An input that the .pte keeps as a buffer, which starts at zero. Its last axis but one has a
  /// slot for each token.
  struct Cache {
    int input = 0;
    /// The outputs that hold a row for each token of a call, and the slot that each row goes to.
    int rows = 0;
    int slots = 0;
  };

  std::vector<Cache> caches;
  /// Whether the first input, [1, width], may be given fewer tokens. The host pads it with -1, and
  /// stores only the rows of the others.
  bool pads_tokens = false;
  /// How many tokens the tokenizer has beyond the model's. The first output gets a masked logit for
  /// each, since a runner reads that many.
  int64_t extra_logits = 0;
};

/// A PyTorch program that is to become one method.
struct Source {
  enum class Role : uint8_t {
    Method,
    /// It has the methods' weights, and is run in their place to calibrate those.
    Calibration,
    /// It has the methods' weights, and only its time is forecast.
    Alternative,
  };

  std::string method = "forward";
  /// What messages call it.
  std::string path;
  std::shared_ptr<const torch::ExportedProgram> program;
  /// Examples to choose precision by, and to check the result on. If there are none, some are
  /// generated.
  Steps inputs;
  /// What PyTorch itself gives for them, if it is at hand.
  std::vector<Outputs> expected;
  /// Whether they are `generated_inputs`, which prove less than real ones.
  bool has_generated_inputs = false;
  /// What the report calls real ones: "your" inputs, say.
  std::string whose_inputs = "your";
  Role role = Role::Method;
  /// `inputs` and `expected` are those of the method, which has no caches among them.
  Stepping stepping;
};

/// What a method that takes nothing returns.
using ConstantMethod = std::variant<bool, std::vector<int64_t>, std::vector<std::string>>;

struct CompileOptions {
  /// Its OS is the oldest that the model is to run on; by default iOS 18.
  TargetNames target;
  /// "fp16" or "fp32".
  std::string precision = "fp16";
  /// One scheme for all layers, such as "int8" or "palette4+tables"; empty for none.
  std::string weights;
  /// By the name of a flexible input, the only shapes that it will be given.
  std::map<std::string, std::vector<Shape>> enumerated_shapes;
  Tolerance tolerance;
  Progress progress;
  /// Whether to verify the program after each pass, and print it on standard error.
  bool shows_passes = false;
  /// Whether to write the result without running anything, and so without a verdict.
  bool skips_run = false;
  /// In place of `weights`, the most bits that the whole file may take for each parameter.
  std::optional<double> bits;
  /// Schemes for some modules, such as "lm_head=fp16".
  std::vector<std::string> layers;
  /// By name. Through these a .pte tells ExecuTorch's runners about itself.
  std::map<std::string, ConstantMethod> constant_methods;
  AppInterface interface;
};

/// What Apple's runtime made of the first steps of a method in a Core AI model.
struct CoreAiRun {
  int steps = 0;
  /// How many Aneroid's own runtime judged.
  int all_steps = 0;
  Agreements outputs;
  /// Whether these are of a copy with `Sums::Wide`, since the file itself disagreed.
  bool needed_wide_sums = false;
};

struct CompiledMethod {
  std::string name;
  /// Against the uncompressed source; empty if it was not run.
  Agreements outputs;
  /// Why it was not run, as a clause.
  std::string not_run;
  bool has_generated_inputs = false;
  /// Whether PyTorch gave the outputs to expect, and not the lowered source.
  bool is_judged_by_pytorch = false;
  /// Whether it disagrees only through its compressed weights.
  bool is_overcompressed = false;
  /// The ops that work on values scaled by a power of two, and the activations written with `tanh`.
  int rescaled_ops = 0;
  int spelled_activations = 0;
  /// The error that quantising alone makes, if it was measured.
  std::optional<double> quantization_error;
  int quantized_weights = 0;
  /// The ops kept in fp32, by name, with their lines.
  std::vector<std::pair<std::string, std::optional<SourceLine>>> wide_ops;
  /// Whether it is all in fp32 instead, as it was forecast for the CPU and fp16 changed its
  /// results.
  bool is_all_wide = false;
  std::vector<std::string> unused_inputs;
  std::vector<std::string> channels_last_inputs;
  /// What the export assumed of dynamic sizes, and the file cannot enforce.
  std::vector<std::string> size_conditions;
  std::string whose_inputs = "your";
  std::optional<CoreAiRun> core_ai;
};

}  // namespace aneroid
