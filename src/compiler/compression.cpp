#include "compiler/compression.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/listing.h"
#include "formats/write.h"

namespace aneroid::compiler {
namespace {

template <typename Item, typename Make>
auto mapped(const std::vector<Item>& items, Make make) {
  std::vector<std::invoke_result_t<Make, const Item&>> results;
  std::ranges::transform(items, std::back_inserter(results), make);
  return results;
}

bool has_real_inputs(const Job& job) {
  return !job.source->inputs.empty() && !job.source->has_generated_inputs;
}

bool is_for_calibration(const Job& job) {
  return job.source->role == Source::Role::Calibration;
}

bool keeps_state(const Job& job) {
  return std::ranges::any_of(job.program.buffers,
                             [](const lower::Port& port) { return port.output >= 0; });
}

}  // namespace

Compression::Compression(std::vector<Job> jobs, const Settings& settings)
    : settings_(settings),
      jobs_(std::move(jobs)),
      models_(mapped(jobs_, prepared_model)),
      parameters_(mapped(jobs_, [](const Job& job) { return job.source->program.get(); })),
      compressor_(
          mapped(models_, [](const Model& model) { return &model.programs.at(0).function(); }),
          settings.compression,
          {.takes_table = [&](const Tensor& table) { return parameters_.contain(table); }},
          [&](std::vector<Function> functions, double) { return cost_of(std::move(functions)); },
          settings.options.progress) {
  if (const std::optional<double> bits = settings.compression.bits) {
    require(std::ranges::any_of(jobs_, has_real_inputs),
            "--bits needs --inputs: real examples show where bits matter, and generated ones do "
            "not. --weights works without any");
    require(parameters_.count() > 0, "it has no parameters for --bits to go by");
    most_bytes_ = std::floor(*bits * static_cast<double>(parameters_.count()) / 8);
    least_bytes_ = compressor_.least_bytes();
    require_room();
    constexpr double kUsualAdditions = 0.001;
    reserve_ = std::min(kUsualAdditions * *most_bytes_, *most_bytes_ - least_bytes_);
  }
  if (std::ranges::any_of(jobs_, is_for_calibration)) {
    calibrate_apart();
  } else {
    calibrate();
  }
}

void Compression::require_room() const {
  const double least = 8 * (least_bytes_ + reserve_) / static_cast<double>(parameters_.count());
  require(least_bytes_ + reserve_ <= *most_bytes_,
          "{:g} bits for each of its {} parameters cannot be met; the smallest file, with 2-bit "
          "palettes wherever they are allowed, takes {:.2f}",
          *settings_.compression.bits, parameters_.count(), std::ceil(100 * least) / 100);
}

void Compression::calibrate_apart() {
  std::vector<compress::Workload> workloads;
  int steps = 0;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    if (is_for_calibration(jobs_[i])) {
      workloads.push_back({&models_[i], {}, jobs_[i].source->inputs});
      steps += static_cast<int>(workloads.back().steps.size());
    }
  }
  compressor_.calibrate(workloads);
  for (const Job& job : jobs_) {
    if (job.source->role == Source::Role::Method) {
      const std::ranges::iota_view all(0, static_cast<int>(job.source->inputs.size()));
      losses_.push_back({job.source->method, steps, {all.begin(), all.end()}});
    }
  }
}

void Compression::calibrate() {
  std::vector<compress::Workload> workloads;
  std::vector<Job*> owners;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    Job& job = jobs_[i];
    if (!has_real_inputs(job) || compressor_.inventory().weights.empty()) {
      continue;
    }
    const Steps& steps = job.source->inputs;
    const std::set<int> held_out =
        settings_.options.skips_run
            ? std::set<int>()
            : compress::held_out_steps(static_cast<int>(steps.size()), keeps_state(job));
    workloads.push_back({&models_[i], {}, compress::picked(steps, held_out, false)});
    losses_.push_back(
        {job.source->method, static_cast<int>(workloads.back().steps.size()), held_out});
    // A step with state needs those before it.
    job.judged_steps = keeps_state(job) ? std::set<int>() : held_out;
    job.has_nothing_held_out = held_out.empty();
    owners.push_back(&job);
  }
  compressor_.calibrate(workloads);
  for (size_t i = 0; i < owners.size(); ++i) {
    Job& job = *owners[i];
    for (int step = 0, seen = 0; !job.judged_steps.empty() && step < std::ssize(job.source->inputs);
         ++step) {
      if (!job.judged_steps.contains(step) && compressor_.extreme_steps()[i].contains(seen++)) {
        job.extreme_steps.insert(step);
      }
    }
  }
}

compress::Cost Compression::cost_of(std::vector<Function> functions) const {
  CompileOptions quiet = settings_.options;
  quiet.shows_passes = false;
  const Settings settings(quiet, settings_.product);
  std::vector<Job> jobs = jobs_;
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].program.function = std::move(functions[i]);
  }
  jobs = with_role(std::move(jobs), Source::Role::Method);
  Built built = build(jobs, settings);
  if (settings.boundary.is_package) {
    make_package(built, settings);
  }
  return {static_cast<double>(written_bytes(built.model)),
          forecast_model(built.model, settings.target).total_ms()};
}

std::vector<Job> Compression::compressed_jobs() {
  compressor_.compress(most_bytes_ ? std::optional(*most_bytes_ - reserve_) : std::nullopt);
  std::vector<Job> jobs = jobs_;
  for (int i = 0; i < std::ssize(jobs); ++i) {
    jobs[i].report.quantized_weights = compressor_.apply(i, jobs[i].program.function);
    show_pass(settings_.options, "compress", jobs[i].program.function);
  }
  return jobs;
}

bool Compression::accepts(const Model& built) {
  bytes_ = static_cast<double>(written_bytes(built));
  if (bytes_ <= most_bytes_.value_or(INFINITY)) {
    return true;
  }
  reserve_ = 1.5 * (reserve_ + bytes_ - *most_bytes_);
  require_room();
  return false;
}

CompressionReport Compression::report(const std::vector<CompiledMethod>& methods) const {
  CompressionReport report{compressor_.layers(), losses_, static_cast<int64_t>(bytes_),
                           parameters_.count()};
  for (HeldOutLoss& loss : report.losses) {
    const CompiledMethod& method = *std::ranges::find(methods, loss.method, &CompiledMethod::name);
    // Otherwise the arithmetic failed first, and the outputs are about that.
    if (all_hold(method.outputs) || method.is_overcompressed) {
      loss.measure(method.outputs);
    }
  }
  return report;
}

}  // namespace aneroid::compiler
