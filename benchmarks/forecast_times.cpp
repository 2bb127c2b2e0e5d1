// Forecasts many graphs under many sets of parameters, for scripts/fit_latency.py.
//
// Takes CHIP UNITS FILE for each graph. Prints the parameters' names and then their defaults, and
// answers each line of values on standard input with a line of times in milliseconds.

#include <array>
#include <deque>
#include <iostream>
#include <sstream>

#include "ane/forecast.h"
#include "formats/read.h"
#include "support/text.h"

namespace aneroid {
namespace {

struct Field {
  std::string_view name;
  double LatencyParameters::* member;
};

constexpr auto kFields = std::to_array<Field>({
    {"phone_stream_share", &LatencyParameters::phone_stream_share},
    {"prefetch_mb", &LatencyParameters::prefetch_mb},
    {"a14_call_ms", &LatencyParameters::a14_call_ms},
    {"mac_call_ms", &LatencyParameters::mac_call_ms},
    {"pass_us", &LatencyParameters::pass_us},
    {"on_chip_gbps", &LatencyParameters::on_chip_gbps},
    {"shortest_sum", &LatencyParameters::shortest_sum},
    {"fewest_positions", &LatencyParameters::fewest_positions},
    {"softmax_passes", &LatencyParameters::softmax_passes},
    {"transpose_passes", &LatencyParameters::transpose_passes},
    {"light_passes", &LatencyParameters::light_passes},
    {"exposed_share", &LatencyParameters::exposed_share},
    {"cpu_op_us", &LatencyParameters::cpu_op_us},
    {"cpu_gbps", &LatencyParameters::cpu_gbps},
});

/// In place of compute units, for a time that was taken without Core ML and its planner.
constexpr std::string_view kForced = "ane";

struct Case {
  Case(const char* chip, const char* units, const char* file)
      : model(read_model(file)),
        graph(model.programs.at(0).function()),
        target{.chip = &chip_named(chip),
               .units = units_named(units == kForced ? "cpu_and_ne" : units)},
        is_forced(units == kForced) {}

  double ms(const LatencyParameters& parameters) const {
    const Forecast result = forecast(graph, target, parameters);
    const LatencyModel times(*target.chip, parameters);
    if (!is_forced || result.ms_on(Unit::Cpu) == 0) {
      return result.ms - (is_forced ? times.call_ms() : 0);
    }
    double total = times.dispatch_ms();
    for (const OpForecast& op : result.ops) {
      total += op.ane_ms;
    }
    return total;
  }

  Model model;
  Graph graph;
  Target target;
  bool is_forced;
};

void serve(const std::deque<Case>& cases) {
  LatencyParameters parameters;
  std::cout << join(kFields, " ", [](const Field& field) { return field.name; }) << '\n'
            << join(kFields, " ",
                    [&](const Field& field) { return std::to_string(parameters.*field.member); })
            << '\n'
            << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream values(line);
    for (const Field& field : kFields) {
      values >> parameters.*field.member;
    }
    for (const Case& one : cases) {
      std::cout << one.ms(parameters) << ' ';
    }
    std::cout << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace aneroid

int main(int argc, char** argv) {
  try {
    std::deque<aneroid::Case> cases;
    for (int i = 1; i + 2 < argc; i += 3) {
      cases.emplace_back(argv[i], argv[i + 1], argv[i + 2]);
    }
    aneroid::serve(cases);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
