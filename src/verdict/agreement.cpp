#include "verdict/agreement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace aneroid {

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames = {"agrees", "disagrees", "not-judged"};
  return kNames.at(static_cast<size_t>(verdict));
}

void Agreement::excuse(std::string_view reason) {
  if (!holds()) {
    unjudged = fmt::format("{}. {}", std::exchange(mismatch, {}), reason);
  }
}

bool all_hold(const Agreements& agreements) {
  return std::ranges::all_of(agreements, &Agreement::holds);
}

Verdict verdict_of(const Agreements& agreements) {
  if (!all_hold(agreements)) {
    return Verdict::Disagrees;
  }
  const auto is_judged = [](const Agreement& agreement) { return agreement.unjudged.empty(); };
  return !agreements.empty() && std::ranges::all_of(agreements, is_judged) ? Verdict::Agrees
                                                                           : Verdict::NotJudged;
}

double largest_error(const Agreements& agreements) {
  return agreements.empty() ? 0 : std::ranges::max(agreements, {}, &Agreement::error).error;
}

Overruled& Overruled::operator+=(const Overruled& other) {
  moved += other.moved;
  swapped += other.swapped;
  picks += other.picks;
  return *this;
}

Overruled all_overruled(const Agreements& agreements) {
  Overruled all;
  for (const Agreement& agreement : agreements) {
    all += agreement.output == 0 ? agreement.overruled : Overruled();
  }
  return all;
}

std::map<int, Agreements> by_output(const Agreements& agreements) {
  std::map<int, Agreements> groups;
  for (const Agreement& agreement : agreements) {
    groups[agreement.output].push_back(agreement);
  }
  return groups;
}

Measures pooled(const Agreements& agreements) {
  Measures all;
  Choices choices;
  for (const Agreement& agreement : agreements) {
    const Measures& own = agreement.measures;
    all.noise += own.noise * own.noise / static_cast<double>(agreements.size());
    double centred = own.noise;
    all.worst = std::max(all.worst, own.worst);
    all.cosine = std::min(all.cosine, own.cosine);
    all.telling += own.telling;
    all.jumps += own.jumps;
    all.ties += own.ties;
    all.has_other_count |= own.has_other_count;
    if (own.choices) {
      choices.kl += own.choices->kl * static_cast<double>(own.choices->rows);
      choices.rows += own.choices->rows;
      choices.changed += own.choices->changed;
      choices.sure_rows += own.choices->sure_rows;
      choices.sure_changed += own.choices->sure_changed;
      centred = std::min(centred, own.choices->centred_noise);
    }
    all.unshifted_noise += centred * centred / static_cast<double>(agreements.size());
  }
  all.noise = std::sqrt(all.noise);
  all.unshifted_noise = std::sqrt(all.unshifted_noise);
  if (choices.rows > 0) {
    choices.kl /= static_cast<double>(choices.rows);
    all.choices = choices;
  }
  return all;
}

void require_tolerance(const Tolerance& tolerance) {
  const double value = tolerance.value_or(0);
  require(value >= 0 && std::isfinite(value), "the tolerance must be a number from 0 up, not {}",
          value);
}

Numerics verdict_numerics(const Tolerance& tolerance) {
  return tolerance ? Numerics::Declared : Numerics::AneFast;
}

}  // namespace aneroid
