#include "compress/calibration.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "compress/derivatives.h"
#include "compress/gradients.h"
#include "ir/core_ml_facts.h"
#include "rewrite/encoding.h"
#include "support/countdown.h"

namespace aneroid::compress {
namespace {

/// What the covariances that one pass over the steps sums may take together.
constexpr int64_t kPassBytes = int64_t{1} << 30;

using Place = std::pair<const Function*, ValueId>;

/// The groups from `first` up to `end`.
struct Pass {
  int first = 0;
  int end = 0;
};

std::vector<Pass> passes_over(const std::vector<Group>& groups) {
  std::vector<Pass> passes(1);
  int64_t bytes = 0;
  for (const Group& group : groups) {
    const int64_t own = group.has_covariance ? Covariance::bytes_for(group.columns) : 0;
    if (bytes > 0 && bytes + own > kPassBytes) {
      passes.push_back({passes.back().end, passes.back().end});
      bytes = 0;
    }
    bytes += own;
    ++passes.back().end;
  }
  return passes;
}

/// How many steps lie between those that are differentiated. Each row of an output is a draw.
int64_t gradient_stride(const Outputs& outputs, int64_t steps) {
  constexpr int64_t kWantedDraws = 1024;
  const int64_t rows =
      outputs.empty()
          ? 1
          : outputs[0].count() / std::max<int64_t>(Graph::from_end(outputs[0].shape(), 1), 1);
  const int64_t wanted = std::clamp<int64_t>(kWantedDraws / std::max<int64_t>(rows, 1), 4, 32);
  return (steps + wanted - 1) / wanted;
}

/// Sums of squared gradients.
struct Squares {
  std::vector<double> rows;
  double lookups = 0;
  int calls = 0;
};

/// Finds the steps that take some value furthest, where that is far.
class Extremes {
 public:
  void see(const Place& place, const Tensor& value, int step) {
    int32_t bits = 0;
    encoding::raise_peaks({value.data<float>(), value.count(), 0, value.count()}, &bits);
    if (const auto peak = std::bit_cast<float>(bits); peak > kLargestSafe / 4) {
      // The precision plan leaves more room than this margin, which keeps the steps few.
      auto& record = records_[place];
      record = peak > 1.1F * record.first ? std::pair(peak, step) : record;
    }
  }

  std::set<int> steps() const {
    std::set<int> steps;
    std::ranges::for_each(records_, [&](const auto& entry) { steps.insert(entry.second.second); });
    return steps;
  }

 private:
  std::map<Place, std::pair<float, int>> records_;
};

class Calibrator {
 public:
  explicit Calibrator(const Inventory& inventory) : inventory_(inventory) {
    std::ranges::for_each(inventory.groups, [&](const Group& group) {
      result_.covariances.emplace_back(group.columns);
    });
    for (const Weight& weight : inventory.weights) {
      squares_.push_back({std::vector<double>(weight.rows())});
      for (const Use& use : weight.uses) {
        const Function* function = inventory.functions[use.function];
        sources_[function].push_back(use.op->outputs[0]);
        makers_[{function, use.op->outputs[0]}] = {&weight, &use};
        add_reader(weight, use);
      }
    }
  }

  Calibration run(const std::vector<Workload>& workloads, const Progress& progress) {
    const std::vector<Pass> passes = passes_over(inventory_.groups);
    size_t steps = 0;
    std::ranges::for_each(workloads, [&](const Workload& load) { steps += load.steps.size(); });
    if (steps > 0) {
      Countdown countdown(progress, "calibrating (1 of 3)",
                          static_cast<double>(steps * passes.size()));
      for (const Pass& pass : passes) {
        pass_ = pass;
        std::ranges::for_each(workloads, [&](const Workload& load) { run_steps(load, countdown); });
        std::for_each(&result_.covariances[pass.first], result_.covariances.data() + pass.end,
                      [&](Covariance& covariance) { covariance.finish(*pool_, spill_); });
        release_freed_memory();
      }
    }
    result_.extreme_steps.resize(workloads.size());
    std::ranges::transform(squares_, std::back_inserter(result_.sensitivities), sensitivity_of);
    return std::move(result_);
  }

 private:
  struct Reader {
    const Weight* weight;
    const Use* use;
  };

  void add_reader(const Weight& weight, const Use& use) {
    if (!use.is_layer() || !inventory_.groups[weight.group].has_covariance) {
      return;
    }
    std::vector<Reader>& readers =
        readers_[{inventory_.functions[use.function], *use.op->input(use.input)}];
    if (std::ranges::none_of(
            readers, [&](const Reader& other) { return other.weight->group == weight.group; })) {
      readers.push_back({&weight, &use});
    }
  }

  void run_steps(const Workload& workload, Countdown& countdown) {
    const bool is_first = pass_.first == 0;
    Extremes extremes;
    int step = 0;
    RunOptions options = workload.options;
    options.numerics = Numerics::Fp32;
    options.observer = [&](const Observation& seen) {
      observe(seen);
      if (is_first && seen.value.dtype() == DType::F32 && seen.value.count() > 0 &&
          (seen.op == nullptr || !has_trait(*seen.op, kMovesData))) {
        extremes.see({seen.function, seen.id}, seen.value.as(DType::F32), step);
      }
    };
    Runner runner(*workload.model, options);
    for (int64_t stride = 1; step < std::ssize(workload.steps); ++step) {
      if (is_first && step % stride == 0) {
        tape_spill_.emplace(kPassBytes / 2);
      }
      stride = gradient_stride(runner.run(workload.steps[step]), std::ssize(workload.steps));
      differentiate();
      countdown.advance(1);
    }
    if (is_first) {
      result_.extreme_steps.push_back(extremes.steps());
    }
  }

  void observe(const Observation& seen) {
    if (const auto found = readers_.find({seen.function, seen.id}); found != readers_.end()) {
      std::ranges::for_each(found->second, [&](const Reader& reader) { sum(reader, seen); });
    }
    if (const auto found = sources_.find(seen.function); tape_spill_ && found != sources_.end()) {
      Tape& tape = tapes_.try_emplace(seen.function, *seen.function, found->second, *tape_spill_)
                       .first->second;
      // An input lies in the host's memory, which is used again.
      tape.record(seen.id, seen.op == nullptr ? seen.value.clone() : seen.value);
    }
  }

  void sum(const Reader& reader, const Observation& input) {
    const int group = reader.weight->group;
    if (group < pass_.first || group >= pass_.end || input.value.count() == 0) {
      return;
    }
    if (reader.use->kind == Use::Kind::Convolution) {
      result_.covariances[group].add_patches(
          *pool_, input.value, windows_over(input.value.shape(), *input.function, *reader.use->op));
    } else {
      result_.covariances[group].add_rows(*pool_, input.value);
    }
  }

  void differentiate() {
    // In the inventory's order, which unlike that of addresses is the same in every run.
    for (const Function* function : inventory_.functions) {
      if (const auto found = tapes_.find(function); found != tapes_.end()) {
        const Tape& tape = found->second;
        std::set<Squares*> reached;
        back_propagate(tape, output_gradients(tape, random_), sources_.at(function), random_, pool_,
                       [&](ValueId id, const Tensor& gradient) {
                         if (const auto maker = makers_.find({function, id});
                             maker != makers_.end()) {
                           reached.insert(&add_squares(tape, maker->second, gradient));
                         }
                       });
        std::ranges::for_each(reached, [](Squares* squares) { ++squares->calls; });
      }
    }
    tapes_.clear();
    tape_spill_.reset();
  }

  Squares& add_squares(const Tape& tape, const Reader& reader, const Tensor& gradient) {
    const auto [weight, use] = reader;
    Squares& squares = squares_[weight - inventory_.weights.data()];
    const bool has_covariance = inventory_.groups[weight->group].has_covariance;
    const double energy = has_covariance ? 1 : tape.mean_square(*use->op->input(use->input));
    const std::span values(gradient.data<float>(), gradient.count());
    if (use->is_layer()) {
      const int64_t run = use->kind == Use::Kind::Convolution
                              ? static_cast<int64_t>(Graph::product(gradient.shape(), 2))
                              : 1;
      for (auto value = values.begin(); value != values.end();) {
        for (double& row : squares.rows) {
          row += energy * std::inner_product(value, value + run, value, 0.0);
          value += run;
        }
      }
      return squares;
    }
    // Each output sums the errors of some elements, and no row is known to matter more.
    const double total = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double terms =
        use->op->type == "gather" ? 1 : energy * Graph(tape.function()).contraction(*use->op);
    const double each = total * terms / static_cast<double>(weight->values.count());
    if (has_covariance) {
      squares.lookups += each;
    } else {
      std::ranges::for_each(squares.rows, [&](double& row) { row += each; });
    }
    return squares;
  }

  static Sensitivity sensitivity_of(const Squares& squares) {
    // A row that these inputs hardly moved may matter on others.
    constexpr double kSharedPart = 0.25;
    const double mean = std::accumulate(squares.rows.begin(), squares.rows.end(), 0.0) /
                        static_cast<double>(squares.rows.size());
    if (!std::isnormal(static_cast<float>(mean / 4096)) || !std::isfinite(squares.lookups)) {
      return {std::vector<float>(squares.rows.size(), 1)};
    }
    const double share = 0.5 / squares.calls;
    Sensitivity sensitivity{.lookups = squares.lookups * share, .is_measured = true};
    for (const double row : squares.rows) {
      sensitivity.rows.push_back(static_cast<float>(std::lerp(row, mean, kSharedPart) * share));
    }
    return sensitivity;
  }

  const Inventory& inventory_;
  std::shared_ptr<ThreadPool> pool_ = std::make_shared<ThreadPool>();
  std::mt19937 random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): equal inputs give equal files.
  /// The results of the uses, the use that makes each, and the layers that read each input.
  std::map<const Function*, std::vector<ValueId>> sources_;
  std::map<Place, Reader> makers_;
  std::map<Place, std::vector<Reader>> readers_;

  Pass pass_;
  Spill spill_;
  /// Set during a step that is differentiated.
  std::optional<Spill> tape_spill_;
  std::map<const Function*, Tape> tapes_;
  std::vector<Squares> squares_;
  Calibration result_;
};

}  // namespace

Calibration calibrate(const Inventory& inventory, const std::vector<Workload>& workloads,
                      const Progress& progress) {
  return Calibrator(inventory).run(
      inventory.weights.empty() ? std::vector<Workload>(workloads.size()) : workloads, progress);
}

std::set<int> held_out_steps(int count, bool has_state) {
  const int held = count < 2 ? 0 : (count + 7) / 8;
  std::set<int> steps;
  for (int i = 0; i < held; ++i) {
    steps.insert(count - 1 - (has_state ? i : i * count / held));
  }
  return steps;
}

}  // namespace aneroid::compress
