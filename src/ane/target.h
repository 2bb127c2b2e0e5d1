#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace aneroid {

/// The processors that an app lets Core ML use.
enum class ComputeUnits : uint8_t { All, CpuAndNe, CpuAndGpu, CpuOnly };

/// The units called "all", "cpu_and_ne", "cpu_and_gpu" or "cpu_only". Throws an Error otherwise.
ComputeUnits units_named(std::string_view name);
/// The same for a name from a file, which has to be spelt exactly.
std::optional<ComputeUnits> find_units(std::string_view name);
std::string_view name_of(ComputeUnits units);

/// An Apple chip, as far as a forecast needs it.
struct Chip {
  /// As `--device` takes it, such as "a17pro".
  std::string_view name;
  /// As Apple writes it, such as "A17 Pro".
  std::string_view title;
  /// The Neural Engine's architecture: 13 for h13. Limits and op support follow it.
  int generation;
  /// The fp16 rate of a deep chain of convolutions on the Neural Engine.
  double ane_tflops;
  /// The rate at which the Neural Engine streams weights. For a phone, of which no such
  /// measurement is public, the nominal bandwidth of its memory.
  double memory_gbps;
  /// The shortest call of the Neural Engine.
  double dispatch_ms;
  /// The fp16 rate of the CPU's matrix unit.
  double cpu_tflops;
  /// How many Neural Engines share one model, and the arithmetic above.
  int engines = 1;

  bool is_phone() const { return name.starts_with('a'); }
};

std::span<const Chip> all_chips();

/// The chip called "a17pro" or "Apple A17 Pro", or the one in a product such as "iphone15pro" or
/// "iPad Pro M4". Throws an Error with a suggestion otherwise.
const Chip& chip_named(std::string_view chip_or_product);

/// The last release of which anything is on record.
constexpr int kNewestOs = 27;

constexpr int kFirstCoreAiOs = 27;

/// The iOS release that "ios18", "macos15" or "ios17.4" belongs to. Throws an Error otherwise.
int os_named(std::string_view name);
/// The name of release `os` on `chip`: "ios18" for a phone, "macos15" for a Mac.
std::string os_name(int os, const Chip& chip);

/// Where a model is to run.
struct Target {
  const Chip* chip = &chip_named("a17pro");
  /// The iOS release number; macOS 15 is 18.
  int os = 18;
  /// No OS was asked for, so `os` is the model's minimum and later releases count too.
  bool or_later = true;
  ComputeUnits units = ComputeUnits::CpuAndNe;

  bool allows_ane() const { return units == ComputeUnits::All || units == ComputeUnits::CpuAndNe; }
  bool allows_gpu() const { return units == ComputeUnits::All || units == ComputeUnits::CpuAndGpu; }
  /// Whether the model may meet `release` or a later one.
  bool reaches(int release) const { return or_later || os >= release; }
};

}  // namespace aneroid
