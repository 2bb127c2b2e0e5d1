// Recurrent layers. Inputs are [steps, batch, features].
#include <array>

#include "ops/array.h"
#include "ops/families.h"

namespace aneroid::ops {
namespace {

using Vector = std::vector<double>;
using Activation = double (*)(double);

Activation activation_in(const OpCall& call, std::string_view parameter, const char* fallback) {
  const Activation tanh = [](double x) { return std::tanh(x); };
  const std::array<Activation, 6> functions = {
      tanh,
      tanh,
      [](double x) { return 1 / (1 + std::exp(-x)); },
      [](double x) { return smaller(larger(0.2 * x + 0.5, 0.0), 1.0); },
      [](double x) { return larger(x, 0.0); },
      [](double x) { return x; },
  };
  return functions[choice(call, parameter,
                          {"tanh", "scaled_tanh", "sigmoid", "hard_sigmoid", "relu", "linear"},
                          fallback)];
}

enum class Direction : uint8_t { Forward, Reverse, Both };

Direction direction_of(const OpCall& call) {
  return static_cast<Direction>(
      call.op.type == "lstm"
          ? choice(call, "direction", {"forward", "reverse", "bidirectional"}, "forward")
          : choice(call, "direction", {"forward", "reverse"}, "forward"));
}

int64_t gates_of(const OpCall& call) {
  return call.op.type == "lstm" ? 4 : (call.op.type == "gru" ? 3 : 1);
}

/// `count` rows of `matrix` from `first`, times `vector`.
Vector rows_times(const Reals& matrix, int64_t first, int64_t count, const Vector& vector) {
  Vector result(count);
  const int64_t width = std::ssize(vector);
  for (int64_t row = 0; row < count; ++row) {
    double total = 0;
    for (int64_t i = 0; i < width; ++i) {
      total += matrix[(first + row) * width + i] * vector[i];
    }
    result[row] = total;
  }
  return result;
}

/// One direction of a layer, stepping one sequence.
class Cell {
 public:
  Cell(const OpCall& call, const std::string& suffix)
      : gates_(gates_of(call)),
        size_(call.shape("weight_hh")[1]),
        input_weights_(call.tensor("weight_ih" + suffix)),
        hidden_weights_(call.tensor("weight_hh" + suffix)),
        bias_(reals_or(call, "bias" + suffix, gates_ * size_, 0)),
        input_bias_(reals_or(call, "input_bias", gates_ * size_, 0)),
        peephole_(reals_or(call, "peephole" + suffix, 3 * size_, 0)),
        gate_(activation_in(call, "recurrent_activation", "sigmoid")),
        candidate_(activation_in(call, "cell_activation", "tanh")),
        output_(activation_in(call, "activation", "tanh")),
        clip_(call.real("clip", INFINITY)),
        resets_after_(call.flag("reset_after")) {}

  void step(const Vector& x, Vector& h, Vector& c) const {
    Vector from_input = rows_times(input_weights_, 0, gates_ * size_, x);
    Vector from_hidden = rows_times(hidden_weights_, 0, gates_ * size_, h);
    for (int64_t i = 0; i < gates_ * size_; ++i) {
      from_input[i] += input_bias_[i];
      from_hidden[i] += bias_[i];
    }
    if (gates_ == 3) {
      return step_gru(from_input, from_hidden, h);
    }
    for (int64_t i = 0; i < size_; ++i) {
      const auto sum = [&](int64_t gate) {
        return from_input[gate * size_ + i] + from_hidden[gate * size_ + i];
      };
      if (gates_ == 1) {
        h[i] = output_(sum(0));
        continue;
      }
      // The gates are input, forget, output and cell.
      const auto opening = [&](int64_t gate) {
        return gate_(sum(gate) + peephole_[gate * size_ + i] * c[i]);
      };
      c[i] = smaller(larger(opening(1) * c[i] + opening(0) * candidate_(sum(3)), -clip_), clip_);
      h[i] = opening(2) * output_(c[i]);
    }
  }

 private:
  /// The gates are reset, output and update.
  void step_gru(const Vector& from_input, const Vector& from_hidden, Vector& h) const {
    Vector reset(size_);
    for (int64_t i = 0; i < size_; ++i) {
      reset[i] =
          gate_(from_input[i] + from_hidden[i]) * (resets_after_ ? from_hidden[size_ + i] : h[i]);
    }
    const Vector carried = resets_after_ ? reset : rows_times(hidden_weights_, size_, size_, reset);
    for (int64_t i = 0; i < size_; ++i) {
      const double update = gate_(from_input[2 * size_ + i] + from_hidden[2 * size_ + i]);
      const double proposal =
          output_(from_input[size_ + i] + carried[i] + (resets_after_ ? 0 : bias_[size_ + i]));
      h[i] = (1 - update) * proposal + update * h[i];
    }
  }

  int64_t gates_;
  int64_t size_;
  Reals input_weights_;
  Reals hidden_weights_;
  Reals bias_;
  Reals input_bias_;
  Reals peephole_;
  Activation gate_;
  Activation candidate_;
  Activation output_;
  double clip_;
  bool resets_after_;
};

Types infer_recurrent(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 3, 3);
  const int64_t size = shape_of_rank(call, "weight_hh", 2, 2)[1];
  const int64_t rows = times(size, gates_of(call));
  const bool is_both = direction_of(call) == Direction::Both;
  require(!is_both || (call.has("weight_ih_back") && call.has("weight_hh_back")),
          "a bidirectional layer needs backward weights");
  for (const std::string suffix : {"", "_back"}) {
    check_shape(call, "weight_ih" + suffix, {rows, x[2]});
    check_shape(call, "weight_hh" + suffix, {rows, size});
    check_shape(call, "bias" + suffix, {rows});
    check_shape(call, "peephole" + suffix, {times(size, 3)});
  }
  check_shape(call, "input_bias", {rows});
  for (const std::string_view parameter :
       {"activation", "recurrent_activation", "cell_activation"}) {
    activation_in(call, parameter, "tanh");
  }
  const Type state{call.type("x").dtype, {x[1], times(size, is_both ? 2 : 1)}};
  check_shape(call, "initial_h", state.shape);
  check_shape(call, "initial_c", state.shape);
  Types results(call.op.type == "lstm" ? 3 : 2, state);
  results[0].shape = joined({call.flag("output_sequence") ? x[0] : 1}, state.shape);
  return results;
}

Vector load(const Reals& from, int64_t first, int64_t count) {
  Vector values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = from[first + i];
  }
  return values;
}

void store(const Vector& values, Reals& to, int64_t first) {
  for (const double value : values) {
    to[first++] = value;
  }
}

Results evaluate_recurrent(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const int64_t steps = x.shape()[0];
  const int64_t batch = x.shape()[1];
  const int64_t size = call.shape("weight_hh")[1];
  const Direction direction = direction_of(call);
  const int64_t sides = direction == Direction::Both ? 2 : 1;
  const bool keeps_sequence = call.flag("output_sequence");
  Reals sequence(call.results[0].shape);
  Reals hidden(call.tensor("initial_h").clone());
  Reals cells(call.tensor(call.has("initial_c") ? "initial_c" : "initial_h").clone());
  for (int64_t side = 0; side < sides; ++side) {
    const Cell cell(call, side == 0 ? "" : "_back");
    for (int64_t b = 0; b < batch; ++b) {
      const int64_t at = (b * sides + side) * size;
      Vector h = load(hidden, at, size);
      Vector c = load(cells, at, size);
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t time = side == 1 || direction == Direction::Reverse ? steps - 1 - step : step;
        cell.step(load(x, (time * batch + b) * x.shape()[2], x.shape()[2]), h, c);
        // A reversed layer lists its states in the order that it computes them.
        store(h, sequence, (keeps_sequence ? (side == 1 ? time : step) : 0) * hidden.size() + at);
      }
      store(h, hidden, at);
      store(c, cells, at);
    }
  }
  Results results = {sequence.tensor(), hidden.tensor(), cells.tensor()};
  results.resize(call.results.size());
  return results;
}

double recurrent_work(const OpCall& call) {
  const double weights = volume(call.shape("weight_ih")) + volume(call.shape("weight_hh"));
  return 2 * weights * volume(part(call.shape("x"), 0, 2)) *
         (direction_of(call) == Direction::Both ? 2 : 1);
}

}  // namespace

Family recurrent_ops() {
  return {
      {"gru", Opset::Ios15,
       "x initial_h weight_ih! weight_hh! bias?! direction?!='forward' output_sequence?!=false "
       "recurrent_activation?!='sigmoid' activation?!='tanh' reset_after?!@18 input_bias?!@18",
       infer_recurrent, evaluate_recurrent, recurrent_work},
      {"lstm", Opset::Ios15,
       "x initial_h initial_c weight_ih! weight_hh! bias?! peephole?! weight_ih_back?! "
       "weight_hh_back?! bias_back?! peephole_back?! direction?!='forward' output_sequence?!=false "
       "recurrent_activation?!='sigmoid' cell_activation?!='tanh' activation?!='tanh' clip?!",
       infer_recurrent, evaluate_recurrent, recurrent_work},
      {"rnn", Opset::Ios15,
       "x initial_h weight_ih! weight_hh! bias?! direction?!='forward' output_sequence?!=false "
       "activation?!='tanh'",
       infer_recurrent, evaluate_recurrent, recurrent_work},
  };
}

}  // namespace aneroid::ops
