#include "host/executor.h"

#include <algorithm>
#include <set>

#include "lower/kernel.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// A method that jumps for ever gives an error within seconds.
constexpr int64_t kMaxSteps = 1 << 22;

/// Everything about the arguments that a lowering depends on.
std::string fingerprint(const Instruction& instruction, const std::vector<HostValue>& values) {
  std::string text;
  const auto add = [&](int64_t index) {
    if (index >= 0) {
      const HostValue& value = values[index];
      text += value.is_tensor() ? to_string(value.tensor.shape)
                                : fmt::format("{} {};", value.integer, join(value.reals));
    }
  };
  for (const int index : instruction.arguments) {
    add(index);
    if (values[index].refers_to_values()) {
      std::ranges::for_each(values[index].items, add);
    }
  }
  return text;
}

/// A plain number was baked into the program, so ExecuTorch refuses any other.
void require_as_exported(const HostValue& input, const Tensor& given) {
  using Kind = HostValue::Kind;
  if (given.count() != 1 ||
      (input.kind != Kind::Int && input.kind != Kind::Bool && input.kind != Kind::Double)) {
    return;
  }
  const double baked =
      input.kind == Kind::Double ? input.reals.at(0) : static_cast<double>(input.integer);
  require(given.to_reals()[0] == real_scalar(given.dtype(), baked).to_reals()[0],
          "it is {}, but the export fixed it at {}; pass it as a tensor to let it vary",
          given.to_reals()[0], baked);
}

std::string label_of(const Instruction& instruction, int index) {
  return instruction.kind == Instruction::Kind::Kernel ? instruction.kernel_name()
                                                       : fmt::format("instruction {}", index);
}

}  // namespace

struct Executor::Kernel {
  Kernel(std::string fingerprint, lower::LoweredKernel lowered, const SessionOptions& options)
      : fingerprint(std::move(fingerprint)),
        lowered(std::move(lowered)),
        session(this->lowered.function, options) {}

  std::string fingerprint;
  lower::LoweredKernel lowered;
  Session session;
};

std::string lacking_for(const Method& method, const Instruction& instruction) {
  if (instruction.kind == Instruction::Kind::Kernel && !lower::knows_kernel(instruction)) {
    return "the kernel " + instruction.kernel_name();
  }
  const bool is_foreign = instruction.kind == Instruction::Kind::Delegate &&
                          !method.delegates[instruction.target].is_core_ml();
  return is_foreign ? "the backend " + method.delegates[instruction.target].backend : "";
}

std::string lacking_for(const Method& method) {
  std::set<std::string> lacking;
  for (const Instruction& instruction : method.instructions) {
    lacking.insert(lacking_for(method, instruction));
  }
  lacking.erase("");
  return join(lacking);
}

Executor::Executor(const Model& model, const Method& method, ExecutorOptions options)
    : model_(model),
      method_(method),
      options_(std::move(options)),
      memory_(method, options_.filler),
      delegates_(method.delegates.size()),
      kernels_(method.instructions.size()) {
  require(options_.stand_in || lacking_for(method).empty(),
          "the method `{}` needs {}, which Aneroid lacks. ExecuTorch can run it after "
          "aneroid.executorch.enable()",
          method.name, lacking_for(method));
  if (!options_.session.pool) {
    options_.session.pool = std::make_shared<ThreadPool>(options_.session.threads);
  }
}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(const std::vector<std::optional<Tensor>>& inputs) {
  ANEROID_ASSERT(inputs.size() == method_.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      with_context(fmt::format("input {}", i), [&] {
        require_as_exported(method_.values[method_.inputs[i]], *inputs[i]);
        memory_.write(method_.inputs[i], *inputs[i]);
      });
    }
  }
  int64_t steps = 0;
  for (int next = 0; next < std::ssize(method_.instructions);) {
    require(++steps <= kMaxSteps, "it has not ended after {} instructions", kMaxSteps);
    try {
      next = step(next);
    } catch (const ModelFault&) {
      throw;
    } catch (const Error& error) {
      fail("{}: {}", label_of(method_.instructions[next], next), error.what());
    }
  }
  std::vector<Tensor> outputs;
  for (const int index : method_.user_outputs()) {
    const HostValue::Kind kind = memory_.values()[index].kind;
    if (kind != HostValue::Kind::None && kind != HostValue::Kind::String) {
      outputs.push_back(memory_.read(index).clone());
    }
  }
  return outputs;
}

int Executor::step(int index) {
  const Instruction& instruction = method_.instructions[index];
  if (options_.stand_in && !lacking_for(method_, instruction).empty()) {
    options_.stand_in(instruction, memory_);
  } else if (instruction.kind == Instruction::Kind::Kernel) {
    call_kernel(index);
  } else if (instruction.kind == Instruction::Kind::Delegate) {
    call_delegate(index);
  } else if (instruction.kind == Instruction::Kind::Move) {
    memory_.move(instruction.arguments.at(0), instruction.arguments.at(1));
  } else if (instruction.kind == Instruction::Kind::JumpIfFalse) {
    const bool holds =
        std::ranges::count(memory_.read(instruction.arguments.at(0)).to_ints(), 0) == 0;
    return holds ? index + 1 : instruction.target;
  }
  return index + 1;
}

void Executor::observe(const Function* function, const std::string& name,
                       const Tensor& value) const {
  if (options_.observer) {
    options_.observer(function, name, value);
  }
}

CoreMlDelegate& Executor::loaded(int delegate) {
  if (!delegates_[delegate]) {
    const Delegate& entry = method_.delegates[delegate];
    const Program& program = model_.programs.at(entry.program);
    delegates_[delegate] = std::make_unique<CoreMlDelegate>(
        program, entry.function, model_.host->payloads.at(entry.program).binding(method_.name),
        options_.session);
  }
  return *delegates_[delegate];
}

void Executor::call_delegate(int index) {
  const std::vector<int>& arguments = method_.instructions[index].arguments;
  CoreMlDelegate& delegate = loaded(method_.instructions[index].target);
  const size_t count = delegate.count_inputs(arguments.size());
  const Delegate& entry = method_.delegates[method_.instructions[index].target];
  const Program& program = model_.programs[entry.program];
  const Function* function = program.is_ml_program() ? &program.function(entry.function) : nullptr;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const HostValue& value = memory_.values()[arguments[i]];
    if (!value.is_tensor()) {
      throw ModelFault(
          fmt::format("argument {} of a Core ML call is a {}; the delegate takes only tensors", i,
                      describe(value)));
    }
    if (model_.format != "pt2") {  // A source program is not bound by what a device takes.
      delegate.check_dtype(i, value.tensor.dtype());
    }
    if (i < count) {
      inputs.push_back(memory_.read(arguments[i]));
      observe(function, delegate.input_name(i), inputs.back());
    }
  }
  const std::vector<Tensor> outputs = delegate.execute(inputs, options_.core_ml);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Type planned = method_.values[arguments[count + i]].is_tensor()
                             ? method_.values[arguments[count + i]].tensor.type()
                             : Type();
    const Tensor output = delegate.converted(i, outputs[i], planned);
    if (!memory_.fits(arguments[count + i], output.shape())) {
      delegate.refuse(i, output.shape(), planned.shape);
    }
    memory_.write(arguments[count + i], output);
  }
}

void Executor::call_kernel(int index) {
  const Instruction& instruction = method_.instructions[index];
  std::unique_ptr<Kernel>& kernel = kernels_[index];
  if (std::string now = fingerprint(instruction, memory_.values());
      !kernel || kernel->fingerprint != now) {
    kernel =
        std::make_unique<Kernel>(std::move(now), lower::lower_kernel(instruction, memory_.values()),
                                 SessionOptions{.pool = options_.session.pool});
  }
  std::vector<Tensor> inputs;
  for (const int input : kernel->lowered.inputs) {
    inputs.push_back(memory_.read(input));
    observe(nullptr, instruction.kernel, inputs.back());
  }
  const Results results = kernel->session.run(std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    observe(nullptr, instruction.kernel, std::get<Tensor>(results[i]));
    memory_.write(kernel->lowered.outputs[i], std::get<Tensor>(results[i]));
  }
}

}  // namespace aneroid
