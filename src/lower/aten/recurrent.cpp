// Short recurrent layers are unrolled, since MIL's own run on the CPU.
#include <algorithm>
#include <utility>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

/// Past the first, MIL's own op is used if it fits. The second bounds the rest.
constexpr int64_t kUsualTimeSteps = 64;
constexpr int64_t kMaxTimeSteps = 4096;

/// The hidden state, and then an LSTM's cell state.
using State = Vars;

/// The next state, from the old one and the gates' shares from the input and from that state.
using Cell = State (*)(Var from_input, Var from_hidden, const State& state);

Var gate(Var gates, int index, const State& state) {
  const Dim width = size(state.back(), -1);
  return narrow(gates, -1, width * index, width);
}

Var sigmoid(Var x) {
  return unary("sigmoid", x);
}
Var tanh(Var x) {
  return unary("tanh", x);
}

State lstm_cell(Var from_input, Var from_hidden, const State& state) {
  require(state.size() == 2, "`hx` must hold two tensors");
  const Var gates = from_input + from_hidden;
  const Var cell = sigmoid(gate(gates, 1, state)) * state[1] +
                   sigmoid(gate(gates, 0, state)) * tanh(gate(gates, 2, state));
  return {sigmoid(gate(gates, 3, state)) * tanh(cell), cell};
}

State gru_cell(Var from_input, Var from_hidden, const State& state) {
  const Var reset = sigmoid(gate(from_input, 0, state) + gate(from_hidden, 0, state));
  const Var update = sigmoid(gate(from_input, 1, state) + gate(from_hidden, 1, state));
  const Var candidate = tanh(gate(from_input, 2, state) + reset * gate(from_hidden, 2, state));
  return {candidate + update * (state[0] - candidate)};
}

State tanh_cell(Var from_input, Var from_hidden, const State& /*state*/) {
  return {tanh(from_input + from_hidden)};
}
State relu_cell(Var from_input, Var from_hidden, const State& /*state*/) {
  return {unary("relu", from_input + from_hidden)};
}

State initial_state(Call c) {
  return c.arg("hx").kind == Arg::Kind::List ? c.values("hx") : State{c.value("hx")};
}

/// `rows` with its equal blocks in `order`.
Var with_gates_in(Var rows, const Ints& order) {
  const Dim each = size(rows, 0) / std::ssize(order);
  Vars blocks;
  std::ranges::transform(order, std::back_inserter(blocks),
                         [&](int64_t gate) { return narrow(rows, 0, each * gate, each); });
  return concat(blocks, 0);
}

/// MIL's op takes plain constants and no projection, and resets as PyTorch's GRU does from iOS 18.
bool fits_native_op(Cell cell, const Vars& weights) {
  return weights.size() % 2 == 0 &&
         std::ranges::all_of(weights, [](Var weight) { return weight.constant().has_value(); }) &&
         (cell != gru_cell || weights[0].builder().function().opset() >= Opset::Ios18);
}

Var run_native_op(Cell cell, Var x, Vars weights, State& state) {
  const bool is_lstm = cell == lstm_cell;
  const bool is_gru = cell == gru_cell;
  weights.resize(4, full(x.builder(), {size(weights[0], 0)}, x.dtype(), 0));
  // MIL's gates are input, forget, output and cell, or reset, output and update.
  const Ints order = is_lstm ? Ints{0, 1, 3, 2} : (is_gru ? Ints{0, 2, 1} : Ints{0});
  std::ranges::transform(weights, weights.begin(),
                         [&](Var rows) { return with_gates_in(rows, order); });
  std::vector<Given> arguments = {{"x", x},
                                  {"initial_h", state[0]},
                                  {"weight_ih", weights[0]},
                                  {"weight_hh", weights[1]},
                                  {"bias", is_gru ? weights[3] : weights[2] + weights[3]},
                                  {"output_sequence", true},
                                  {"activation", cell == relu_cell ? "relu" : "tanh"}};
  if (is_lstm) {
    arguments.emplace_back("initial_c", state.at(1));
  } else if (is_gru) {
    arguments.insert(arguments.end(), {{"reset_after", true}, {"input_bias", weights[2]}});
  }
  const Vars results = x.builder().results(is_lstm ? "lstm" : (is_gru ? "gru" : "rnn"), arguments);
  state.assign(results.begin() + 1, results.end());
  return results[0];
}

/// Runs one direction of one layer over `x`, which is [steps, batch, features]. `weights` are for
/// the input and the state, then their biases if there are any, then a projection if there is one.
Var run_direction(Cell cell, Var x, const Vars& weights, bool is_backward, State& state) {
  const Dim length = size(x, 0);
  if ((!length.is_known() || length.known() > kUsualTimeSteps) && fits_native_op(cell, weights)) {
    const Ints time = is_backward ? Ints{0} : Ints();
    return reverse(run_native_op(cell, reverse(x, time), weights, state), time);
  }
  require(length.is_known(),
          "a length that varies needs plain weights and no projection, and for a GRU iOS 18");
  const bool has_biases = weights.size() >= 4;
  const auto bias = [&](size_t index) {
    return has_biases ? std::optional(weights[index]) : std::nullopt;
  };
  const Var from_inputs = linear(x, weights[0], bias(2));
  const int64_t steps = length.known();
  require(steps <= kMaxTimeSteps, "{} steps are too many to unroll", steps);
  Vars outputs;
  for (int64_t i = 0; i < steps; ++i) {
    state = cell(select(from_inputs, 0, is_backward ? steps - 1 - i : i),
                 linear(state[0], weights[1], bias(3)), state);
    state[0] = weights.size() % 2 == 1 ? linear(state[0], weights.back(), std::nullopt) : state[0];
    outputs.push_back(state[0]);
  }
  if (is_backward) {
    std::ranges::reverse(outputs);
  }
  return stack(outputs, 0);
}

Vars run_layers(Call c, Cell cell) {
  require(!c.flag("train") || c.real("dropout", 0) == 0,
          "it has dropout; call eval() before exporting");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const int64_t count = c.per_axis("num_layers", 1, 1, {})[0] * directions;
  const Vars weights = c.values("params");
  const int64_t each = std::ssize(weights) / count;
  require(each >= 2, "`params` has too few tensors");
  const State initial = initial_state(c);
  std::vector<Vars> finals(initial.size());
  Var x = c.flag("batch_first") ? swap_axes(c.x(), 0, 1) : c.x();
  Vars outputs;
  for (int64_t i = 0; i < count; ++i) {
    State state = initial;
    std::ranges::transform(state, state.begin(), [&](Var all) { return select(all, 0, i); });
    outputs.push_back(run_direction(cell, x,
                                    {weights.begin() + i * each, weights.begin() + (i + 1) * each},
                                    i % directions == 1, state));
    for (size_t k = 0; k < state.size(); ++k) {
      finals[k].push_back(state[k]);
    }
    x = std::ssize(outputs) == directions ? concat(std::exchange(outputs, {}), 2) : x;
  }
  Vars results = {c.flag("batch_first") ? swap_axes(x, 0, 1) : x};
  for (const Vars& layers : finals) {
    results.push_back(stack(layers, 0));
  }
  return results;
}

AtenOp layers(std::string_view name, Cell cell) {
  return {name, "input hx params has_biases num_layers dropout train bidirectional batch_first",
          [cell](Call c) { return run_layers(c, cell); }};
}

AtenOp one_step(std::string_view name, Cell cell) {
  return {name, "input hx w_ih w_hh b_ih b_hh", [cell](Call c) {
            const State state = initial_state(c);
            return cell(linear(c.x(), c.value("w_ih"), c.optional_value("b_ih")),
                        linear(state[0], c.value("w_hh"), c.optional_value("b_hh")), state);
          }};
}

}  // namespace

Family recurrent_ops() {
  return {
      layers("gru", gru_cell),
      layers("lstm", lstm_cell),
      layers("rnn_relu", relu_cell),
      layers("rnn_tanh", tanh_cell),
      one_step("gru_cell", gru_cell),
      one_step("lstm_cell", lstm_cell),
      one_step("rnn_relu_cell", relu_cell),
      one_step("rnn_tanh_cell", tanh_cell),
  };
}

}  // namespace aneroid::lower
