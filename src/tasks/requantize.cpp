#include "tasks/requantize.h"

#include <algorithm>

#include "analysis/layers.h"
#include "support/text.h"

namespace aneroid {
namespace {

bool has_block_scales(const Graph& graph, const Op& op) {
  return weight_format(graph, op).block > 0;
}

/// The bits that the weights with block scales take for each element, scales included.
double block_scaled_bits(const std::vector<const Function*>& functions) {
  double bytes = 0;
  double elements = 0;
  for (const Function* function : functions) {
    const Graph graph(*function);
    for (const Op& op : function->body.ops) {
      if (has_block_scales(graph, op)) {
        bytes += stored_bytes(graph, *weight_of(graph, op));
        elements += graph.elements(*weight_of(graph, op));
      }
    }
  }
  return 8 * bytes / std::max(elements, 1.0);
}

}  // namespace

Requantizer::Requantizer(const Model& model, const FixOptions& options, RunOptions run)
    : model_(model),
      options_(options),
      run_(std::move(run)),
      asked_(compress::Goal::parse(options.weights, options.bits, {})) {
  require(options.weights.empty() || (!asked_.scheme.is_plain() && !asked_.includes_tables &&
                                      (asked_.scheme.is_palette() || asked_.scheme.group == 0)),
          "cannot requantise to `{}`; choose int8, int4 or a palette, such as palette6",
          options.weights);
  require(!options.bits || !options.inputs.empty(),
          "--bits needs --inputs: real examples show where bits matter, and generated ones do not");
}

/// A second rounding adds to the first one's loss, so it gets more bits, which make its own small.
compress::Goal Requantizer::goal_for(double old_bits, bool has_inputs) const {
  compress::Goal goal = asked_;
  if (goal.is_empty() && has_inputs && old_bits < 7) {
    goal.bits = std::max(old_bits, 3.0) + 1;
  } else if (goal.is_empty()) {
    goal.scheme = {old_bits <= 5 ? DType::U6 : DType::I8};
  }
  goal.includes_tables = false;
  return goal;
}

void Requantizer::compress_with(const Steps& steps) {
  std::vector<const Function*> functions;
  std::ranges::transform(sites_, std::back_inserter(functions),
                         [&](const FunctionSite& site) { return &function_at(model_, site); });
  const compress::Goal goal = goal_for(block_scaled_bits(functions), !steps.empty());
  const auto cost_of = [this](const std::vector<Function>& changed, double weight_bytes) {
    compress::Cost cost{weight_bytes};
    for (size_t i = 0; i < changed.size(); ++i) {
      cost.ms +=
          forecast(changed[i], target_for(model_, sites_[i], options_for(options_.target))).ms;
    }
    return cost;
  };
  auto compressor = std::make_unique<compress::Compressor>(
      functions, goal, compress::Scope{has_block_scales}, cost_of, options_.progress);
  const compress::Inventory& inventory = compressor->inventory();
  std::optional<double> bytes;
  if (goal.bits) {
    bytes = *goal.bits * inventory.elements() / 8;
    const double least = compressor->least_bytes();
    require(least <= *bytes || !asked_.bits,
            "{:g} bits cannot be met; the weights take at least {:.2f}", *goal.bits,
            8 * least / inventory.elements());
  }
  compressor->calibrate({{&model_, run_, steps}});
  compressor->compress(bytes);
  compressor_ = std::move(compressor);
}

void Requantizer::compress_all() {
  sites_ = function_sites(model_);
  // The last ones, which suits a model with state as well as one without.
  const std::set<int> held_out =
      compress::held_out_steps(static_cast<int>(options_.inputs.size()), true);
  const Steps steps = compress::picked(options_.inputs, held_out, false);
  try {
    compress_with(steps);
    loss_ = steps.empty()
                ? std::nullopt
                : std::optional(HeldOutLoss{"", static_cast<int>(steps.size()), held_out});
  } catch (const ModelFault&) {
    // It cannot run until it has had other repairs.
    require(!asked_.bits,
            "--bits needs a model that runs, so first repair it without --allow lossy");
    compress_with({});
  }
}

std::string Requantizer::apply(const std::string& site, Function& function) {
  if (!compressor_) {
    compress_all();
  }
  const auto found = std::ranges::find(sites_, site, &FunctionSite::name);
  ANEROID_ASSERT(found != sites_.end());
  const int count = compressor_->apply(static_cast<int>(found - sites_.begin()), function);
  return count == 0 ? ""
                    : fmt::format("requantised {} without block scales", counted(count, "weight"));
}

std::optional<CompressionReport> Requantizer::report(const std::string& method,
                                                     const std::vector<RepairCheck>& runs) const {
  if (!compressor_ || compressor_->inventory().weights.empty()) {
    return std::nullopt;
  }
  CompressionReport report{compressor_->layers()};
  for (const CompressedLayer& layer : report.layers) {
    report.bytes += layer.bytes;
    report.parameters += layer.elements;
  }
  if (const auto run = std::ranges::find(runs, method, &RepairCheck::method);
      loss_ && run != runs.end()) {
    report.losses = {*loss_};
    report.losses[0].method = method;
    report.losses[0].measure(run->against_original);
  }
  return report;
}

}  // namespace aneroid
