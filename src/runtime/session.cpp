#include "runtime/session.h"

#include <algorithm>
#include <array>
#include "ops/verifier.h"
#include "runtime/interpreter.h"
#include "runtime/storage.h"
#include "support/buffer_pool.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// `*function`, if every op of it can be run. An op that is too new for the opset can.
const Function& runnable(const Function* function) {
  for (const Problem& problem : verify(*function)) {
    if (problem.kind != Problem::Kind::TooNew) {
      fail("{} `{}`: {}", problem.op->type, function->name_of(*problem.op), problem.message);
    }
  }
  return *function;
}

SessionOptions with_pool(SessionOptions options) {
  if (!options.pool) {
    options.pool = std::make_shared<ThreadPool>(options.threads);
  }
  return options;
}

}  // namespace

class Session::Impl {
 public:
  Impl(const Function& function, SessionOptions options)
      : states(function),
        function_(runnable(&function)),
        options_(with_pool(std::move(options))),
        interpreter_(function, options_, states) {
    for (const ValueId id : function.inputs) {
      if (function[id].type.kind != Type::Kind::State) {
        inputs_.push_back(id);
      }
    }
  }

  Results run(std::vector<Tensor> given) {
    if (given.size() != inputs_.size()) {
      fail("the model takes {} ({}), but was given {}", counted(inputs_.size(), "input"),
           join(inputs_, ", ", [&](ValueId id) { return function_[id].name; }), given.size());
    }
    const BufferPool::Scope scope(buffers_);
    Results inputs;
    for (size_t i = 0; i < given.size(); ++i) {
      inputs.emplace_back(taken_in(inputs_[i], std::move(given[i])));
    }
    Results outputs = run_and_detach(std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (auto* tensor = std::get_if<Tensor>(&outputs[i])) {
        *tensor = handed_out(function_.body.outputs[i], *tensor);
      }
    }
    return outputs;
  }

  /// A caller's value for an input or a state, in its stored form.
  Tensor taken_in(ValueId id, Tensor given) const {
    const Value& value = function_[id];
    const Type& type = value.type;
    const bool is_state = type.kind == Type::Kind::State;
    // Core ML has no scalars at its boundary, so they come as arrays of one element.
    if (type.ranked && type.shape.empty() && given.count() == 1) {
      given = given.reshaped({});
    }
    if (!compatible({type.dtype, given.shape(), is_state ? type.kind : Type::Kind::Tensor}, type) ||
        (given.dtype() == DType::String) != (type.dtype == DType::String)) {
      fail("the {} `{}` is {}, but was given {}", is_state ? "state" : "input", value.name,
           to_string(type), to_string(given.type()));
    }
    return stored(std::move(given), type.dtype, options_.numerics != Numerics::Fp32);
  }

  Tensor handed_out(ValueId id, const Tensor& value) const {
    return options_.numerics == Numerics::Fp32 ? value : value.as(function_[id].type.dtype);
  }

  StateStore states;

 private:
  /// However the run ends, no state is left pointing into an input.
  Results run_and_detach(Results inputs) {
    try {
      Results outputs = interpreter_.run(inputs_, std::move(inputs));
      states.detach();
      return outputs;
    } catch (...) {
      states.detach();
      throw;
    }
  }

  const Function& function_;
  SessionOptions options_;
  Interpreter interpreter_;
  std::vector<ValueId> inputs_;
  BufferPool buffers_;
};

Numerics numerics_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames = {"declared", "fp32", "ane", "ane-fast"};
  const auto* found = std::ranges::find(kNames, name);
  require(found != kNames.end(), "`{}` is not a kind of numerics; choose one of {}", name,
          join(kNames));
  return static_cast<Numerics>(found - kNames.begin());
}

Session::Session(const Function& function, SessionOptions options)
    : impl_(std::make_unique<Impl>(function, std::move(options))) {}
Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

Results Session::run(std::vector<Tensor> inputs) {
  return impl_->run(std::move(inputs));
}

void Session::reset_state() {
  impl_->states.reset();
}

Tensor Session::read_state(std::string_view name) const {
  const ValueId id = impl_->states.named(name);
  return impl_->handed_out(id, impl_->states[id]).clone();
}

void Session::write_state(std::string_view name, const Tensor& value) {
  const ValueId id = impl_->states.named(name);
  impl_->states.write(id, impl_->taken_in(id, value).clone());
}

void Session::swap_states(States& other) {
  impl_->states.swap(other);
}

}  // namespace aneroid
