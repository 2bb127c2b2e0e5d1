#include "host/samples.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

#include "analysis/flow.h"
#include "analysis/input_uses.h"
#include "host/ports.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr int kSteps = 3;
/// The bound on integers where nothing is indexed.
constexpr int64_t kSmallIntegers = 100;

std::optional<int64_t> indexed_length(const Method& method, const Instruction& call) {
  const bool looks_up = call.kernel.find("embedding") != std::string::npos;
  const bool indexes = call.kernel.find("index") != std::string::npos ||
                       call.kernel.find("gather") != std::string::npos ||
                       call.kernel.starts_with("aten::scatter");
  const Shape table =
      call.arguments.empty() ? Shape() : method.values[call.arguments[0]].tensor.shape;
  if (table.empty() || (!looks_up && !indexes)) {
    return std::nullopt;
  }
  return looks_up ? table[0] : std::ranges::min(table);
}

Tensor with_edge_values(const Tensor& tensor, int64_t bound) {
  const std::vector<double> edges = is_float(tensor.dtype())
                                        ? std::vector{0.0, 1.0, -1.0, 1e-3}
                                        : std::vector{0.0, static_cast<double>(bound - 1)};
  std::vector<double> values = tensor.to_reals();
  for (size_t i = 0; i < edges.size() && 2 * i < values.size(); ++i) {
    values[2 * i] = edges[i];
  }
  return Tensor::from_reals(tensor.dtype(), tensor.shape(), values);
}

/// What is known of one input.
struct Sampled {
  std::string name;
  DType dtype;
  InputUse use;
  bool is_added_to_scores = false;
  int64_t bound = 0;
};

bool is_named(const Sampled& input, std::string_view word) {
  return contains(lower_case(input.name), word);
}

/// A tensor whose every row along the last axis has the values that `at` gives for its places.
template <typename At>
Tensor in_rows(DType dtype, const Shape& shape, At at) {
  const int64_t length = Graph::from_end(shape, 1);
  std::vector<double> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = at(i % length, length);
  }
  return Tensor::from_reals(dtype, shape, values);
}

bool is_padding_mask(const Sampled& input, const Shape& shape) {
  if (input.use.bound || element_count(shape) == 1) {
    return false;
  }
  // PyTorch's own masks of padding are true where the others are false.
  return is_named(input, "mask") ? !is_named(input, "padding")
                                 : is_integer(input.dtype) && input.use.is_mask &&
                                       bits_of(input.dtype) > 8 && !input.use.is_position;
}

Tensor padding_mask(const Sampled& input, const Shape& shape, int step) {
  constexpr std::array kFilled = {0.75, 1.0, 0.5};
  return in_rows(input.dtype, shape, [&](int64_t at, int64_t length) {
    const bool is_kept = static_cast<double>(at) < kFilled.at(step) * static_cast<double>(length);
    return input.is_added_to_scores ? (is_kept ? 0 : -1e4) : static_cast<double>(is_kept);
  });
}

/// Values that lie between 0 and `top`.
Tensor positive_tensor(const Type& type, uint64_t seed, double top) {
  constexpr int64_t kLevels = 1000;
  std::vector<double> values = random_tensor({DType::I32, type.shape}, seed, kLevels).to_reals();
  std::ranges::transform(values, values.begin(), [&](double x) { return (x + 1) * top / kLevels; });
  return Tensor::from_reals(type.dtype, type.shape, values);
}

Tensor sample_for(const Sampled& input, const Shape& shape, uint64_t seed, int step) {
  constexpr int64_t kEdited = 1 << 16;
  const Type type{input.dtype, shape};
  if (is_padding_mask(input, shape)) {
    return padding_mask(input, shape, step);
  }
  if (is_float(input.dtype) && (input.use.is_pixel || input.use.is_positive)) {
    return positive_tensor(type, seed, input.use.is_pixel ? 255 : 1);
  }
  const bool is_narrow = is_integer(input.dtype) && bits_of(input.dtype) == 8;
  const int64_t bound = is_narrow ? std::min<int64_t>(input.bound, 128) : input.bound;
  if (is_integer(input.dtype) &&
      (element_count(shape) == 1 || input.use.is_position || is_named(input, "position"))) {
    return in_rows(input.dtype, shape, [&](int64_t at, int64_t length) {
      return static_cast<double>((step * length + at) % bound);
    });
  }
  const Tensor value = random_tensor(type, seed, input.bound);
  return step + 1 == kSteps && value.count() <= kEdited ? with_edge_values(value, bound) : value;
}

std::vector<Sampled> describe_inputs(const Model& model, const std::string& method,
                                     const std::vector<Runner::Input>& inputs, int64_t bound) {
  MethodPorts ports = ports_of(model, method);
  ports.inputs.resize(inputs.size());
  std::map<const Function*, std::pair<std::vector<InputUse>, Flow>> known;
  std::vector<Sampled> described;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Sampled input{inputs[i].name, inputs[i].type.dtype};
    for (const auto& [function, id, feature] : ports.inputs[i].readers) {
      if (!known.contains(function)) {
        const Graph graph(*function);
        known.try_emplace(function, input_uses(graph), Flow(graph));
      }
      const auto& [uses, flow] = known.at(function);
      input.use.merge(uses[static_cast<size_t>(id)]);
      input.use.is_pixel |= feature != nullptr && feature->kind == Feature::Kind::Image;
      input.is_added_to_scores |=
          is_float(input.dtype) && flow.may_be_mask(id) && !input.use.is_mask;
    }
    const bool is_followed =
        !ports.inputs[i].has_other_reader && (ports.is_one_call || !input.use.is_returned);
    input.bound = std::max<int64_t>(is_followed ? input.use.bound.value_or(bound) : bound, 1);
    described.push_back(std::move(input));
  }
  return described;
}

/// The usual shape, the smallest, and a large one. Sizes that are tied stay so, since all move
/// alike.
Shape shape_at(const Feature& feature, int step) {
  if (step == 0 || feature.ranges.size() != feature.shape.size()) {
    const std::vector<Shape>& listed = feature.enumerated;
    return step == 0 || listed.empty() ? feature.shape : (step == 1 ? listed[0] : listed.back());
  }
  Shape least;
  Shape most;
  Shape beyond;
  int64_t usual_length = 1;
  for (size_t axis = 0; axis < feature.shape.size(); ++axis) {
    const auto [lower, upper] = feature.ranges[axis];
    most.push_back(upper == kUnknown ? INT32_MAX : upper);
    usual_length *= lower != upper ? feature.shape[axis] : 1;
    // PyTorch traces no size below 2.
    least.push_back(std::min(std::max<int64_t>(lower, 2), feature.shape[axis]));
    beyond.push_back(std::min(2 * feature.shape[axis] - least.back(), most.back()));
  }
  // The largest is tried if it is a few times the usual one, or a short sequence.
  const double growth = Graph::product(most) / Graph::product(feature.shape);
  const bool is_affordable = growth <= 8 || (growth * static_cast<double>(usual_length) <= 512);
  return step == 1 ? least : (is_affordable ? most : beyond);
}

bool can_run(const Model& model, const RunOptions& options, const StepData& step) {
  try {
    Runner(model, options).run(step);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

Tensor random_tensor(const Type& type, uint64_t seed, int64_t bound) {
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 engine(seed);
  const auto uniform = [&] { return (static_cast<double>(engine() >> 11) + 0.5) * 0x1p-53; };
  // A large tensor repeats with a period that no size is likely to share.
  constexpr int64_t kPeriod = 65521;
  std::vector<double> values(std::min(element_count(type.shape), kPeriod));
  const int64_t count =
      type.dtype == DType::Bool
          ? 2
          : std::min(bound, (int64_t{1} << std::min(bits_of(type.dtype) - 1, 62)));
  for (double& value : values) {
    const double first = uniform();
    value = is_float(type.dtype)
                ? std::sqrt(-2 * std::log(first)) * std::cos(2 * std::numbers::pi * uniform())
                : std::floor(first * static_cast<double>(count));
  }
  const Bytes period = Tensor::from_reals(type.dtype, {std::ssize(values)}, values).bytes();
  Tensor tensor = Tensor::allocate(type.dtype, type.shape);
  for (int64_t done = 0; done < tensor.byte_size(); done += std::ssize(period)) {
    std::copy_n(period.data(), std::min<int64_t>(std::ssize(period), tensor.byte_size() - done),
                tensor.mutable_data<uint8_t>() + done);
  }
  return tensor;
}

int64_t index_bound(const Model& model) {
  std::vector<std::optional<int64_t>> lengths;
  for (const FunctionSite& site : function_sites(model)) {
    const Graph graph(function_at(model, site));
    for_each_op(graph.function.body,
                [&](const Op& op) { lengths.push_back(indexed_length(graph, op)); });
  }
  for (size_t m = 0; model.host && m < model.host->methods.size(); ++m) {
    for (const Instruction& call : model.host->methods[m].instructions) {
      lengths.push_back(indexed_length(model.host->methods[m], call));
    }
  }
  std::erase(lengths, std::nullopt);
  return lengths.empty() ? kSmallIntegers : std::max<int64_t>(std::ranges::min(lengths).value(), 1);
}

FlexibleInputs flexible_inputs_of(const Model& model, const std::string& method) {
  FlexibleInputs flexible;
  const MethodPorts ports = ports_of(model, method);
  for (size_t i = 0; i < ports.inputs.size(); ++i) {
    for (const InnerValue& reader : ports.inputs[i].readers) {
      if (const Feature* feature = reader.feature;
          feature != nullptr && feature->kind == Feature::Kind::Array &&
          (!feature->ranges.empty() || !feature->enumerated.empty())) {
        flexible.emplace(i, *feature);
      }
    }
  }
  return flexible;
}

std::vector<size_t> padding_masks(const Model& model, const std::string& method,
                                  const std::vector<Runner::Input>& inputs) {
  const std::vector<Sampled> described = describe_inputs(model, method, inputs, kSmallIntegers);
  std::vector<size_t> places;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_integer(described[i].dtype) && is_padding_mask(described[i], inputs[i].type.shape)) {
      places.push_back(i);
    }
  }
  return places;
}

Steps generate_inputs(const Model& model, const RunOptions& options, const FlexibleInputs& flexible,
                      int64_t bound) {
  const std::vector<Runner::Input> ports = Runner(model, options).inputs();
  const std::vector<Sampled> inputs = describe_inputs(model, options.method, ports, bound);
  const auto step_for = [&](int step, int size) {
    StepData data{"generated inputs (pass your own with --inputs)"};
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto found = flexible.find(i);
      const bool varies =
          found != flexible.end() && found->second.shape.size() == ports[i].type.shape.size();
      if (ports[i].is_required) {
        data.arrays.emplace_back(
            fmt::format("input_{}", data.positional),
            sample_for(inputs[i], varies ? shape_at(found->second, size) : ports[i].type.shape,
                       data.positional * kSteps + step, step));
        ++data.positional;
      }
    }
    return data;
  };
  Steps steps;
  for (int step = 0; step < kSteps; ++step) {
    steps.push_back(step_for(step, step));
    // A range may hold sizes that the layers do not take.
    if (step > 0 && !flexible.empty() && !can_run(model, options, steps.back())) {
      steps.back() = step_for(step, 0);
    }
  }
  return steps;
}

}  // namespace aneroid
