#include "tasks/reduce.h"

#include <algorithm>
#include <cmath>

#include "analysis/graph.h"
#include "compiler/assemble.h"
#include "formats/write.h"
#include "host/runner.h"
#include "rewrite/excerpt.h"
#include "support/error.h"
#include "support/process.h"
#include "tasks/open.h"
#include "tasks/random_weights.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

std::vector<size_t> computing_ops(const Function& function) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < function.body.ops.size(); ++i) {
    if (!function.body.ops[i].is_constant()) {
      indices.push_back(i);
    }
  }
  return indices;
}

class Reduction {
 public:
  Reduction(const Model& model, const Path& output, const ReduceOptions& options)
      : model_(model),
        options_(options),
        output_(output, model.host.has_value()),
        report_{output.string()},
        candidate_(scratch_.path() / (model.host ? "candidate.pte" : "candidate.mlpackage")) {}

  ReduceReport run() {
    failure_ = run_on(model_.path);
    require(failure_ != Ending(), "{}: the command succeeds on it, so there is nothing to reduce",
            model_.path);
    require(failure_.kind != Ending::Kind::Stopped,
            "{}: interrupted before the command had failed on it", model_.path);
    report_.failure = to_string(failure_);
    std::optional<Function> function = failing_function();
    require(function || !report_.was_interrupted,
            "{}: interrupted before any part of it had failed", model_.path);
    require(function.has_value(),
            "{}: the command fails on the whole model, but not in the same way on any one Core ML "
            "function of it",
            model_.path);
    // The sooner the weights are random, the sooner there is an output for an interruption to keep.
    const bool is_private = options_.replaces_weights && !fails_with_random_weights(*function);
    shrink(*function);
    if (is_private && !fails_with_random_weights(*function)) {
      fail("{}: {}, so nothing was written; without --random-weights it is written with its own",
           model_.path,
           report_.was_interrupted
               ? "interrupted before the command had failed with random weights"
               : "the command does not fail in the same way with random weights");
    }
    return report_;
  }

 private:
  Ending run_on(const Path& path) {
    std::vector<std::string> command = options_.command;
    bool has_place = false;
    for (std::string& word : command) {
      for (size_t at = word.find("{}"); at != std::string::npos;
           at = word.find("{}", at + path.string().size())) {
        word.replace(at, 2, path.string());
        has_place = true;
      }
    }
    command.insert(command.end(), has_place ? 0 : 1, path.string());
    options_.progress(fmt::format("try {}; {} ops left", ++report_.tries, report_.ops_after));
    const Ending ending = run_process(command, options_.timeout_seconds, options_.should_stop);
    report_.was_interrupted = ending.kind == Ending::Kind::Stopped;
    return ending;
  }

  /// A model of the original's kind with nothing but `function`, and none of its metadata.
  Model model_of(Function function) const {
    function.name = "main";
    for_each_op(function.body, [](Op& op) {
      op.source.reset();
      op.module.clear();
    });
    Model model{.programs = {{.specification_version = specification_version(function.opset()),
                              .functions = {std::move(function)}}}};
    if (model_.host) {
      compiler::add_host(model);
      Method& method = model.host->methods[0];
      method.name = "forward";
      method.delegates[0] = {method.delegates[0].backend, compile_specs_, 0};
      model.host->payloads[0].bindings = {{"", model.host->payloads[0].bindings.at("main")}};
    }
    return model;
  }

  /// Tries `function`, and makes it the output if the command fails on it as on the whole, unless
  /// it has weights that are not to be written.
  bool still_fails(const Function& function) {
    if (report_.was_interrupted) {
      return false;
    }
    const Model model = model_of(function);
    write_model(model, candidate_);
    if (run_on(candidate_) != failure_) {
      return false;
    }
    if (report_.has_random_weights || !options_.replaces_weights) {
      output_.write(model);
      output_.commit();
    }
    report_.ops_after = static_cast<int>(computing_ops(function).size());
    return true;
  }

  /// Gives `function` random weights, if it still fails with them.
  bool fails_with_random_weights(Function& function) {
    Function random = function;
    randomize_weights(random);
    report_.has_random_weights = true;  // Of what `still_fails` is about to write.
    report_.has_random_weights = still_fails(random);
    if (report_.has_random_weights) {
      function = std::move(random);
    }
    return report_.has_random_weights;
  }

  std::optional<Function> failing_function() {
    const std::vector<FunctionSite> sites = function_sites(model_);
    for (const FunctionSite& site : sites) {
      report_.ops_before += static_cast<int>(computing_ops(function_at(model_, site)).size());
    }
    report_.ops_after = report_.ops_before;
    for (const FunctionSite& site : sites) {
      for (const CallSite& call : call_sites(model_, site)) {
        const Method& method = model_.host->methods[call.method];
        compile_specs_ =
            method.delegates[method.instructions[call.instruction].target].compile_specs;
      }
      if (still_fails(function_at(model_, site))) {
        return function_at(model_, site);
      }
    }
    return std::nullopt;
  }

  /// Takes out runs of ops, halving their length whenever none can go.
  void shrink(Function& smallest) {
    const Function whole = smallest;
    const Graph graph(whole);
    std::vector<size_t> kept = computing_ops(whole);
    for (size_t run = (kept.size() + 1) / 2; run > 0 && kept.size() > 1 && !report_.was_interrupted;
         run = std::min(run / 2 + (run > 2 ? run % 2 : 0), (kept.size() + 1) / 2)) {
      for (size_t begin = 0; begin < kept.size();) {
        std::vector<size_t> fewer = kept;
        fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(begin),
                    fewer.begin() + static_cast<ptrdiff_t>(std::min(begin + run, kept.size())));
        const std::optional<Function> candidate =
            excerpt(whole, fewer, [&](ValueId id) { return graph.shape(id); });
        if (candidate && still_fails(*candidate)) {
          kept = std::move(fewer);
          smallest = *candidate;
        } else {
          begin += run;
        }
      }
    }
  }

  const Model& model_;
  const ReduceOptions& options_;
  StagedOutput output_;
  ReduceReport report_;
  TemporaryFolder scratch_;
  Path candidate_;
  Ending failure_;
  std::vector<std::pair<std::string, std::string>> compile_specs_;
};

}  // namespace

ReduceReport reduce(const Model& model, const Path& output, const ReduceOptions& options) {
  require(!model.source, "{}: it is a PyTorch program; compile it first", model.path);
  require(!options.command.empty(), "give the command that fails after `--`");
  require(options.timeout_seconds > 0 && !std::isnan(options.timeout_seconds),
          "the time-out must be a positive number of seconds");
  require_program(model);
  require_separate(output, model);
  require(model.missing_weights().empty(), "{}: {}", model.path, model.missing_weights());
  return Reduction(model, output, options).run();
}

}  // namespace aneroid
