#include "compiler/core_ai_steps.h"

#include <chrono>
#include <exception>

namespace aneroid::compiler {
namespace {

struct OutOfTime : std::exception {};

}  // namespace

std::vector<Outputs> run_in_core_ai(const CoreAiMethod& method, const Steps& steps, double seconds,
                                    const Progress& progress) {
  const Program& program = method.hosted.programs.at(0);
  const Function& function = program.function(program.functions.size() > 1 ? method.name : "");
  CoreAi core_ai;
  const CoreAi::Ports ports = core_ai.open(method.asset, function.name);
  const auto began = std::chrono::steady_clock::now();
  const auto spent = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  };
  const auto call = [&](const NamedValues& given) {
    Arrays inputs;
    for (const auto& [name, type] : ports.inputs) {
      inputs.emplace_back(name, std::get<Tensor>(given.at(name)));
    }
    const std::optional<Arrays> outputs = core_ai.run(inputs, seconds - spent());
    if (!outputs) {
      throw OutOfTime();
    }
    NamedValues results(outputs->begin(), outputs->end());
    // The true buffers are the runtime's states. The host only needs something to store.
    for (const KeptBuffer& buffer : method.buffers) {
      if (buffer.function == function.name && !buffer.output.empty()) {
        results.emplace(buffer.output, buffer.initial);
      }
    }
    return results;
  };
  Runner runner(method.hosted, {.method = method.name, .core_ml = call});
  std::vector<Outputs> outputs;
  try {
    // A step that is not likely to finish is not begun.
    while (outputs.size() < steps.size() &&
           (outputs.empty() || spent() * (1 + 1 / static_cast<double>(outputs.size())) < seconds)) {
      progress(fmt::format("running step {} of {} in Apple's runtime", outputs.size() + 1,
                           steps.size()));
      outputs.push_back(runner.run(steps[outputs.size()]));
    }
  } catch (const OutOfTime&) {
    return outputs;
  }
  return outputs;
}

}  // namespace aneroid::compiler
