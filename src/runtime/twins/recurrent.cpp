// LSTM and GRU layers in the forms that PyTorch has. The inputs of all steps meet their weights in
// one product, which leaves only the hidden state's for each step.
#include <algorithm>
#include <cmath>

#include "ops/checks.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {
namespace {

float sigmoid(float x) {
  return 1 / (1 + std::exp(-x));
}

/// One direction of a layer.
struct Side {
  const kernels::Weights* from_input;
  const kernels::Weights* from_hidden;
  std::string bias;
  bool is_reversed;
};

/// The gates are input, forget, output and cell.
void step_lstm(const float* from_input, const float* from_hidden, int64_t size, float* h,
               float* c) {
  for (int64_t i = 0; i < size; ++i) {
    const auto sum = [&](int64_t gate) {
      return from_input[gate * size + i] + from_hidden[gate * size + i];
    };
    c[i] = sigmoid(sum(1)) * c[i] + sigmoid(sum(0)) * std::tanh(sum(3));
    h[i] = sigmoid(sum(2)) * std::tanh(c[i]);
  }
}

/// The gates are reset, output and update.
void step_gru(const float* from_input, const float* from_hidden, int64_t size, float* h) {
  for (int64_t i = 0; i < size; ++i) {
    const float reset = sigmoid(from_input[i] + from_hidden[i]);
    const float update = sigmoid(from_input[2 * size + i] + from_hidden[2 * size + i]);
    const float proposal = std::tanh(from_input[size + i] + reset * from_hidden[size + i]);
    h[i] = (1 - update) * proposal + update * h[i];
  }
}

Results run_layer(const Inputs& inputs, const std::vector<Side>& sides) {
  const OpCall& call = inputs.call;
  const bool is_lstm = call.op.type == "lstm";
  const Tensor x = inputs.dense("x");
  const Tensor input_bias = inputs.dense("input_bias");
  const int64_t steps = x.shape()[0];
  const int64_t batch = x.shape()[1];
  const int64_t size = sides[0].from_hidden->k;
  const int64_t gates = sides[0].from_hidden->n;
  const int64_t pitch = std::ssize(sides) * size;
  const bool keeps_sequence = call.flag("output_sequence");
  Tensor sequence = Tensor::zeros(DType::F32, inputs.shape());
  Tensor hidden = inputs.dense("initial_h").clone();
  Tensor cells = inputs.dense(is_lstm ? "initial_c" : "initial_h").clone();
  std::vector<float> from_input(steps * batch * gates);
  std::vector<float> from_hidden(batch * gates);
  std::vector<float> own(batch * size);
  for (int64_t index = 0; index < std::ssize(sides); ++index) {
    const Side& side = sides[index];
    const Tensor bias = inputs.dense(side.bias);
    float* h = hidden.mutable_data<float>() + index * size;
    float* c = cells.mutable_data<float>() + index * size;
    float* out = sequence.mutable_data<float>() + index * size;
    kernels::linear(inputs.pool, steps * batch, *side.from_input,
                    {floats(x), nullptr, from_input.data(), floats(input_bias)});
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = side.is_reversed ? steps - 1 - step : step;
      // A layer that is only reversed lists its states in the order that it computes them.
      const int64_t place = keeps_sequence ? (index == 1 ? time : step) : 0;
      for (int64_t b = 0; b < batch; ++b) {
        std::copy_n(h + b * pitch, size, &own[b * size]);
      }
      kernels::linear(inputs.pool, batch, *side.from_hidden,
                      {own.data(), nullptr, from_hidden.data(), floats(bias)});
      for (int64_t b = 0; b < batch; ++b) {
        const float* given = &from_input[(time * batch + b) * gates];
        if (is_lstm) {
          step_lstm(given, &from_hidden[b * gates], size, h + b * pitch, c + b * pitch);
        } else {
          step_gru(given, &from_hidden[b * gates], size, h + b * pitch);
        }
        std::copy_n(h + b * pitch, size, out + (place * batch + b) * pitch);
      }
    }
  }
  Results results = {sequence, hidden, cells};
  results.resize(call.results.size());
  return results;
}

bool is_as_in_pytorch(const OpCall& call) {
  const auto is_usual = [&](std::string_view parameter, const char* usual) {
    return call.text(parameter, usual) == usual;
  };
  return is_usual("recurrent_activation", "sigmoid") && is_usual("cell_activation", "tanh") &&
         is_usual("activation", "tanh") && !call.has("peephole") && !call.has("peephole_back") &&
         !call.has("clip") && (call.op.type == "lstm" || call.flag("reset_after"));
}

Twin recurrent(const Site& site) {
  if (!is_as_in_pytorch(site.call)) {
    return {};
  }
  const auto side_of = [&](const std::string& suffix, bool is_reversed) {
    const auto matrix = [&](const std::string& name) {
      return site.weights.matrix(*site.call.op.input(name + suffix));
    };
    return Side{matrix("weight_ih"), matrix("weight_hh"), "bias" + suffix, is_reversed};
  };
  const int direction =
      ops::choice(site.call, "direction", {"forward", "reverse", "bidirectional"}, "forward");
  std::vector sides = {side_of("", direction == 1)};
  if (direction == 2) {
    sides.push_back(side_of("_back", true));
  }
  const auto is_fixed = [](const Side& side) {
    return side.from_input != nullptr && side.from_hidden != nullptr;
  };
  if (!std::ranges::all_of(sides, is_fixed)) {
    return {};
  }
  return {.evaluate = [sides](const Inputs& inputs) { return run_layer(inputs, sides); }};
}

}  // namespace

std::vector<Maker> recurrent_twins() {
  return {{"gru", recurrent, true}, {"lstm", recurrent, true}};
}

}  // namespace aneroid::twins
