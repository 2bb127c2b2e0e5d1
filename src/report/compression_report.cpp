#include "report/compression_report.h"

#include <algorithm>
#include <map>

#include "report/verdict_text.h"
#include "support/text.h"
#include "verdict/limits.h"

namespace aneroid {
namespace {

std::string loss_sentence(const HeldOutLoss& loss) {
  const std::string calibrated = fmt::format("`{}` was calibrated on {}", loss.method,
                                             counted(loss.calibration_steps, "input"));
  if (loss.steps.empty()) {
    return calibrated + ". Not judged: what it loses on others, since none was held out.";
  }
  if (!loss.measures) {
    return calibrated + ". What compression alone loses was not measured.";
  }
  const std::string measured = describe(*loss.measures);
  return fmt::format("{}. On {} more, held out from that: {}.", calibrated, loss.steps.size(),
                     measured.empty() ? "no loss" : measured);
}

std::string scheme_shares(const std::vector<CompressedLayer>& layers) {
  std::map<std::string, double> elements;
  double total = 0;
  for (const CompressedLayer& layer : layers) {
    elements[layer.scheme] += static_cast<double>(layer.elements);
    total += static_cast<double>(layer.elements);
  }
  return join(elements, ", ", [&](const auto& entry) {
    return fmt::format("{} in {}", percent(entry.second / total), entry.first);
  });
}

}  // namespace

std::vector<std::string> compression_summary(const CompressionReport& report,
                                             std::string_view subject) {
  std::vector<std::string> sentences;
  if (report.parameters > 0) {
    sentences.push_back(fmt::format("{} {}: {:.2f} bits for each of {} parameters.", subject,
                                    format_bytes(static_cast<double>(report.bytes)), report.bits(),
                                    report.parameters));
  }
  const int64_t rotated = std::ranges::count(report.layers, true, &CompressedLayer::is_rotated);
  sentences.push_back(
      report.layers.empty()
          ? "No layer is large enough to compress."
          : fmt::format("Of {}: {}{}.", counted(std::ssize(report.layers), "weight"),
                        scheme_shares(report.layers),
                        rotated > 0 ? fmt::format("; {} with rotated inputs", rotated) : ""));
  std::ranges::transform(report.losses, std::back_inserter(sentences), loss_sentence);
  return sentences;
}

void print_compression(const std::optional<CompressionReport>& report, std::string_view subject,
                       Terminal& out) {
  constexpr size_t kNamed = 3;
  if (!report) {
    return;
  }
  out.line("Compression", Tint::Bold);
  for (const std::string& sentence : compression_summary(*report, subject)) {
    print_item(sentence, out);
  }
  std::vector<CompressedLayer> worst = report->layers;
  std::erase_if(worst, [](const CompressedLayer& layer) { return !(layer.damage_share > 0); });
  std::ranges::stable_sort(worst, std::greater(), &CompressedLayer::damage_share);
  worst.resize(std::min(worst.size(), kNamed));
  if (worst.size() > 1) {
    const auto share = [](const CompressedLayer& layer) {
      return fmt::format("{} in `{}` ({})", percent(*layer.damage_share), layer.name, layer.scheme);
    };
    print_item(fmt::format("The damage is estimated at {}. --format json lists each layer.",
                           join(worst, ", ", share)),
               out);
  }
}

}  // namespace aneroid
