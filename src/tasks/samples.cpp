#include "tasks/samples.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace aneroid {
namespace {

constexpr int kSteps = 3;
/// The bound on integers where nothing is indexed.
constexpr int64_t kSmallIntegers = 100;

/// The length of the axis that `op` indexes with a value from a run, if it does.
std::optional<int64_t> indexed_length(const Graph& graph, const Op& op) {
  if ((!op.type.starts_with("gather") && !op.type.starts_with("scatter")) ||
      graph.is_constant(op, "indices")) {
    return std::nullopt;
  }
  const Shape& table = graph.shape(op, op.input("data") ? "data" : "x");
  const auto rank = std::ssize(table);
  const int64_t axis = graph.integer(op, "axis", 0);
  if (axis < -rank || axis >= rank) {
    return std::nullopt;
  }
  const int64_t depth =
      op.type.ends_with("_nd")
          ? std::clamp<int64_t>(Graph::from_end(graph.shape(op, "indices"), 1), 1, rank)
          : 0;
  return depth > 0 ? *std::min_element(table.begin(), table.begin() + depth)
                   : table[(axis + rank) % rank];
}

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

double finite_peak(const Tensor& tensor) {
  const Tensor values = tensor.as(DType::F32);
  float peak = 0;
  for (const float value : std::span(values.data<float>(), values.count())) {
    peak = std::abs(value) > peak && std::isfinite(value) ? std::abs(value) : peak;
  }
  return peak;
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
    std::copy_n(period.data(), std::min(std::ssize(period), tensor.byte_size() - done),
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

Steps generate_inputs(const Model& model, const std::vector<Runner::Port>& ports) {
  constexpr int64_t kEdited = 1 << 16;
  const int64_t bound = index_bound(model);
  Steps steps;
  for (int step = 0; step < kSteps; ++step) {
    steps.push_back({"generated inputs (pass your own with --inputs)"});
    for (const Runner::Port& port : ports) {
      if (!port.is_required) {
        continue;
      }
      Arrays& arrays = steps.back().arrays;
      Tensor value = random_tensor(port.type, arrays.size() * kSteps + step, bound);
      if (is_integer(value.dtype()) && value.count() == 1) {
        value = Tensor::from_ints(value.dtype(), value.shape(), {step % bound});
      } else if (step + 1 == kSteps && value.count() <= kEdited) {
        value = with_edge_values(value, is_integer(value.dtype()) && bits_of(value.dtype()) == 8
                                            ? std::min<int64_t>(bound, 128)
                                            : bound);
      }
      arrays.emplace_back(fmt::format("input_{}", arrays.size()), value);
    }
  }
  return steps;
}

std::map<std::string, ObservedRanges> observe_ranges(const Model& model, const Steps& steps,
                                                     RunOptions options) {
  std::map<const Function*, ObservedRanges> seen;
  options.numerics = Numerics::Fp32;
  options.observer = [&](const Observation& observed) {
    if (observed.function != nullptr && is_float(observed.value.dtype())) {
      double& peak = seen[observed.function][std::string(observed.name)];
      peak = std::max(peak, finite_peak(observed.value));
    }
  };
  run(model, steps, options);
  std::map<std::string, ObservedRanges> ranges;
  for (const FunctionSite& site : function_sites(model)) {
    if (const auto found = seen.find(&function_at(model, site)); found != seen.end()) {
      ranges[site.name] = std::move(found->second);
    }
  }
  return ranges;
}

}  // namespace aneroid
