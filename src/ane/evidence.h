#pragma once

#include <cstdint>
#include <string_view>

namespace aneroid {

/// How well a claim is founded, strongest first. Proved means that it follows from the file.
enum class Evidence : uint8_t {
  Proved,
  AppleDocumented,
  MeasuredByTwoOrMore,
  MeasuredOnce,
  Anecdote,
};

/// The name in reports, such as "measured-once".
constexpr std::string_view name_of(Evidence evidence) {
  switch (evidence) {
    case Evidence::Proved:
      return "proved";
    case Evidence::AppleDocumented:
      return "apple-documented";
    case Evidence::MeasuredByTwoOrMore:
      return "measured-by-two-or-more";
    case Evidence::MeasuredOnce:
      return "measured-once";
    case Evidence::Anecdote:
      break;
  }
  return "anecdote";
}

}  // namespace aneroid
