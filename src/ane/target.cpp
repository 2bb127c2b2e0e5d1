#include "ane/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

// docs/accuracy.md says which of these figures were measured, by whom, and which are carried over
// from a chip of the same generation.
constexpr auto kChips = std::to_array<Chip>({
    {"a14", "A14", 13, 9.6, 34.1, 0.23, 1.0},
    {"a15", "A15", 14, 13.8, 34.1, 0.13, 1.0},
    {"a16", "A16", 15, 16.8, 51.2, 0.063, 1.0},
    {"a17pro", "A17 Pro", 16, 18.6, 51.2, 0.063, 1.0},
    {"a18", "A18", 17, 18.8, 60.0, 0.063, 2.0},
    {"a18pro", "A18 Pro", 17, 18.8, 60.0, 0.063, 2.0},
    {"a19", "A19", 18, 20.6, 68.3, 0.063, 2.0},
    {"a19pro", "A19 Pro", 18, 20.6, 76.8, 0.063, 2.0},
    {"m1", "M1", 13, 9.6, 60.9, 0.23, 2.0},
    {"m1pro", "M1 Pro", 13, 9.6, 54.9, 0.23, 2.0},
    {"m1max", "M1 Max", 13, 9.6, 54.6, 0.23, 2.0},
    {"m1ultra", "M1 Ultra", 13, 9.6, 54.7, 0.23, 2.0},
    {"m2", "M2", 14, 13.8, 60.5, 0.13, 2.0},
    {"m2pro", "M2 Pro", 14, 13.8, 51.4, 0.13, 2.0},
    {"m2max", "M2 Max", 14, 13.8, 62.0, 0.13, 2.0},
    {"m2ultra", "M2 Ultra", 14, 13.8, 61.7, 0.13, 2.0},
    {"m3", "M3", 15, 16.8, 63.1, 0.095, 2.0},
    {"m3pro", "M3 Pro", 15, 16.8, 120.2, 0.095, 2.0},
    {"m3max", "M3 Max", 15, 16.8, 120.2, 0.095, 2.0},
    {"m3ultra", "M3 Ultra", 15, 16.8, 120.2, 0.095, 2.0},
    {"m4", "M4", 16, 18.6, 64.2, 0.095, 3.9},
    {"m4pro", "M4 Pro", 16, 18.6, 126.4, 0.095, 3.9},
    {"m4max", "M4 Max", 16, 18.6, 118.9, 0.095, 3.9},
    {"m5", "M5", 17, 18.8, 70.2, 0.09, 3.9},
    {"m5pro", "M5 Pro", 17, 18.8, 145.0, 0.09, 3.9},
    {"m5max", "M5 Max", 17, 18.8, 145.0, 0.09, 3.9},
    {"m6", "M6", 18, 41.2, 150.0, 0.09, 3.9, 2},
});

struct Products {
  std::string_view chip;
  std::string_view names;
};

constexpr auto kProducts = std::to_array<Products>({
    {"a14", "iphone12 iphone12mini iphone12pro iphone12promax"},
    {"a15", "iphone13 iphone13mini iphone13pro iphone13promax iphone14 iphone14plus iphonese3"},
    {"a16", "iphone14pro iphone14promax iphone15 iphone15plus"},
    {"a17pro", "iphone15pro iphone15promax"},
    {"a18", "iphone16 iphone16plus iphone16e"},
    {"a18pro", "iphone16pro iphone16promax"},
    {"a19", "iphone17"},
    {"a19pro", "iphone17pro iphone17promax iphoneair"},
});

constexpr auto kUnitNames =
    std::to_array<std::string_view>({"all", "cpu_and_ne", "cpu_and_gpu", "cpu_only"});

/// From this release on, every Apple OS has the same number.
constexpr int kFirstSharedRelease = 26;
constexpr int kMacOffset = 3;

/// Lower case without separators, so that "A17 Pro" and "a17-pro" are one name.
std::string squeezed(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return key;
}

/// A squeezed name without the words around the chip or phone: the "m4" of "iPad Pro 13-inch (M4)".
std::string without_branding(std::string key) {
  std::erase_if(key, [](char letter) { return letter == '(' || letter == ')'; });
  for (const std::string_view word :
       split("apple ipad macbook imac mac pro air mini studio", ' ')) {
    key.erase(0, key.starts_with(word) ? word.size() : 0);
  }
  if (const size_t end = key.find("inch");
      end == key.find_first_not_of("0123456789.") && end != std::string::npos) {
    key.erase(0, end + std::string_view("inch").size());
  }
  for (const std::string_view word : {"chip", "bionic"}) {
    if (key.ends_with(word)) {
      key.erase(key.size() - word.size());
    }
  }
  return key;
}

/// The 17 of "17" or "17.4"; 0 for anything else.
int major_version(std::string_view text) {
  int major = 0;
  std::from_chars(text.data(), text.data() + text.size(), major);
  return text.find_first_not_of("0123456789.") == std::string_view::npos ? major : 0;
}

}  // namespace

ComputeUnits units_named(std::string_view name) {
  for (size_t i = 0; i < kUnitNames.size(); ++i) {
    if (squeezed(name) == squeezed(kUnitNames[i])) {
      return static_cast<ComputeUnits>(i);
    }
  }
  fail("unknown compute units '{}'; the choices are {}.{}", name, join(kUnitNames),
       suggestion(name, {kUnitNames.begin(), kUnitNames.end()}));
}

std::optional<ComputeUnits> find_units(std::string_view name) {
  return std::ranges::count(kUnitNames, name) > 0 ? std::optional(units_named(name)) : std::nullopt;
}

std::string_view name_of(ComputeUnits units) {
  return kUnitNames[static_cast<size_t>(units)];
}

std::span<const Chip> all_chips() {
  return kChips;
}

const Chip& chip_named(std::string_view chip_or_product) {
  const std::string key = without_branding(squeezed(chip_or_product));
  std::vector<std::string> choices;
  for (const Chip& chip : kChips) {
    if (chip.name == key) {
      return chip;
    }
    choices.emplace_back(chip.name);
  }
  for (const Products& products : kProducts) {
    for (const std::string_view name : split(products.names, ' ')) {
      if (name == key) {
        return chip_named(products.chip);
      }
      choices.emplace_back(name);
    }
  }
  // "a17" is nearer to "a14" by spelling, but means "a17pro".
  const bool lacks_pro = std::ranges::count(choices, key + "pro") > 0;
  fail("unknown device '{}'; give a chip (a14 to a19pro, m1 to m6) or a phone (iphone15pro).{}",
       chip_or_product, suggestion(lacks_pro ? key + "pro" : key, choices));
}

int os_named(std::string_view name) {
  // Past this, a slip such as "ios81" is likelier than a release.
  constexpr int kYearsAhead = 10;
  const std::string key = squeezed(name);
  for (const std::string_view system : {"ios", "ipados", "macos"}) {
    if (!key.starts_with(system)) {
      continue;
    }
    const int major = major_version(std::string_view(key).substr(system.size()));
    if (major >= kFirstSharedRelease && major <= kNewestOs + kYearsAhead) {
      return major;
    }
    const int offset = system == "macos" ? kMacOffset : 0;
    if (major >= 15 - offset && major <= 18 - offset) {
      return major + offset;
    }
  }
  fail("unknown OS '{}'; give ios15 to ios18, macos12 to macos15, or ios26, macos26 and later",
       name);
}

std::string os_name(int os, const Chip& chip) {
  if (chip.is_phone()) {
    return fmt::format("ios{}", os);
  }
  return fmt::format("macos{}", os < kFirstSharedRelease ? os - kMacOffset : os);
}

}  // namespace aneroid
