#include "passes/cut.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/layers.h"
#include "ir/call_index.h"
#include "passes/boundary.h"
#include "passes/cut_points.h"
#include "passes/passes.h"

namespace aneroid::passes {
namespace {

/// Piece k of each function goes into program k, so that functions go on sharing their weights.
std::vector<Program> cut_functions(Program whole, double limit) {
  constexpr int kSparePieces = 3;
  double heaviest = 0;
  for (Function& function : whole.functions) {
    size_slices(function);  // A value of unknown size cannot pass between pieces.
    tighten_state_ops(function);
    heaviest = std::max(heaviest, weight_bytes(function));
  }
  const int fewest = std::max(static_cast<int>(std::ceil(heaviest / limit)), 2);
  for (int count = fewest; count <= fewest + kSparePieces; ++count) {
    std::vector<std::vector<size_t>> cuts;
    std::ranges::transform(
        whole.functions, std::back_inserter(cuts),
        [&](const Function& function) { return choose_cuts(function, count, limit); });
    if (std::ranges::any_of(cuts, &std::vector<size_t>::empty)) {
      continue;
    }
    std::vector<Program> programs(count, whole);
    for (size_t f = 0; f < cuts.size(); ++f) {
      std::vector<Function> pieces = cut_function(whole.functions[f], cuts[f]);
      for (int k = 0; k < count; ++k) {
        programs[k].functions[f] = std::move(pieces[k]);
      }
    }
    return programs;
  }
  fail("no cut leaves every piece under {}", format_bytes(limit));
}

Binding binding_of(const Function& function) {
  Binding binding;
  std::ranges::transform(function.signature.inputs, std::back_inserter(binding.inputs),
                         &Feature::name);
  std::ranges::transform(function.signature.outputs, std::back_inserter(binding.outputs),
                         &Feature::name);
  return binding;
}

/// Turns one call into a call of each piece. `programs` are the pieces' indices in the model.
void call_pieces(Model& model, const CallSite& site, const Binding& old,
                 const std::vector<int>& programs) {
  MethodEditor editor(*model.host, site.method);
  Method& method = editor.method();
  const Instruction call = method.instructions[site.instruction];
  std::map<std::string, int> values;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    values[i < old.inputs.size() ? old.inputs[i] : old.outputs.at(i - old.inputs.size())] =
        call.arguments[i];
  }
  std::vector<Instruction> calls;
  for (const int program : programs) {
    Delegate delegate = method.delegates[call.target];
    delegate.program = program;
    const Function& piece = model.programs[program].function(delegate.function);
    Instruction& next = calls.emplace_back(call);
    next.arguments.clear();
    for (const auto* features : {&piece.signature.inputs, &piece.signature.outputs}) {
      for (const Feature& feature : *features) {
        next.arguments.push_back(values.contains(feature.name)
                                     ? values[feature.name]
                                     : values[feature.name] =
                                           editor.add_tensor({feature.dtype, feature.shape}));
      }
    }
    model.host->payloads[program].binding(method.name) = binding_of(piece);
    if (program != programs[0]) {
      next.target = static_cast<int>(method.delegates.size());
      method.delegates.push_back(delegate);
    }
  }
  method.instructions[site.instruction] = calls[0];
  editor.surround(site.instruction, {}, {calls.begin() + 1, calls.end()});
}

void install_as_calls(Model& model, int program, std::vector<Program> pieces) {
  const CallIndex index(model);
  std::vector<CallSite> calls;
  for (int function = 0; function < std::ssize(model.programs[program].functions); ++function) {
    std::ranges::copy(index.calls_of({.program = program, .function = function}),
                      std::back_inserter(calls));
  }
  model.host->payloads[program].original = {};
  const Payload old = model.host->payloads[program];
  std::vector<int> programs = {program};
  model.programs[program] = std::move(pieces[0]);
  for (size_t k = 1; k < pieces.size(); ++k) {
    programs.push_back(static_cast<int>(model.programs.size()));
    model.programs.push_back(std::move(pieces[k]));
    model.host->payloads.push_back(old);
  }
  std::ranges::sort(calls, std::greater<>(), &CallSite::instruction);
  for (const CallSite& call : calls) {
    call_pieces(model, call, old.binding(model.host->methods[call.method].name), programs);
  }
}

void install_as_pipeline(Program& whole, std::vector<Program> pieces) {
  const Signature signature = whole.function().signature;
  require(
      whole.functions.size() == 1 && signature.states.empty() && signature.predicted_label.empty(),
      "a pipeline cannot hold states, several functions or a classifier");
  for (size_t k = 0; k < pieces.size(); ++k) {
    pieces[k].carried = {};
    pieces[k].metadata = {};
    pieces[k].default_function = {};
    pieces[k].stage_name = fmt::format("piece_{}", k);
  }
  whole = {.kind = "pipeline",
           .specification_version = whole.specification_version,
           .stages = std::move(pieces),
           .signature = signature,
           .metadata = whole.metadata,
           .carried = whole.carried};
  whole.carried.program_fields.clear();
}

}  // namespace

int cut_into_pieces(Model& model, int program, double limit, bool as_pipeline) {
  std::vector<Program> pieces = cut_functions(model.programs.at(program), limit);
  const int count = static_cast<int>(pieces.size());
  if (as_pipeline) {
    install_as_pipeline(model.programs[program], std::move(pieces));
  } else {
    install_as_calls(model, program, std::move(pieces));
  }
  return count;
}

}  // namespace aneroid::passes
