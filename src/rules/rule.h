#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ane/evidence.h"
#include "ir/model.h"

namespace aneroid {

/// Error: certainly wrong or certain not to load. Warning: reported or forecast to fail, to be
/// wrong or to cost real time. Note: the rest.
enum class Severity : uint8_t { Error, Warning, Note };
enum class Effect : uint8_t { WrongResult, Failure, Slow };
/// What a repair changes: nothing, the last bits, the app's call, or the weights' values.
enum class RepairGrade : uint8_t { Exact, Rounding, Interface, Lossy };

/// The names in reports, such as "warning", "wrong-result" and "exact".
std::string_view name_of(Severity severity);
std::string_view name_of(Effect effect);
std::string_view name_of(RepairGrade grade);

class Subject;
struct Finding;
struct RepairContext;

/// Gives the layers with block scales in the function of this site's name other weights, and says
/// what it did. It is the task that has the inputs to choose those by.
using Requantize = std::function<std::string(const std::string& site, Function&)>;

/// A cure for the findings of one rule.
struct Repair {
  enum class Purpose : uint8_t {
    /// Avoids a failure or an overflow, or lifts a bar at no cost, and keeps the results.
    Safety,
    /// Keeps the results, and is itself kept only if the forecast gains.
    Speed,
    /// Is meant to give other results.
    Change,
  };

  /// Repairs are applied by stage, and within one in the order of their rules. Forms are settled
  /// before boundaries move, and the program is cut last.
  enum class Stage : uint8_t { Values, Weights, Forms, Speed, Boundary, Dtypes, Order, Cut };

  RepairGrade grade = RepairGrade::Exact;
  Purpose purpose = Purpose::Safety;
  Stage stage = Stage::Forms;
  /// Returns what it did, as a clause; empty if it could do nothing, in which case the caller
  /// discards the model that it was given.
  std::function<std::string(const RepairContext&)> apply;
  /// Whether it changes the function's inputs or outputs, which only a host can hide from an app.
  bool moves_boundary = false;
  /// A quick test of whether it suits a finding. Null means that it always does.
  bool (*suits)(const Model& model, const Finding& finding) = nullptr;
};

/// One kind of trouble that can be seen in a file. Each is defined in its own file, with its check
/// and its repairs.
struct Rule {
  /// Such as "extent-limit".
  std::string_view id;
  /// One line, without a full stop.
  std::string_view title;
  /// What happens and what is known of why, as one paragraph.
  std::string_view explanation;
  /// What to change in the model or its export, as sentences. It does not mention `aneroid fix`.
  std::string_view remedy;
  /// The severity, effect and evidence of a finding, unless the finding knows better.
  Severity severity = Severity::Warning;
  Effect effect = Effect::Slow;
  Evidence evidence = Evidence::MeasuredOnce;
  /// Where the evidence is published.
  std::vector<std::string_view> sources;
  /// Reports what it finds in one function.
  void (*check)(Subject& subject) = nullptr;
  /// In the order in which they are tried.
  std::vector<Repair> repairs;
  /// The id of another rule, if it is that one's repair that cures this too.
  std::string_view repaired_with;
};

/// One cause of trouble in one function, with every op that has it.
struct Finding {
  const Rule* rule = nullptr;
  Severity severity = Severity::Warning;
  Effect effect = Effect::Slow;
  Evidence evidence = Evidence::MeasuredOnce;
  FunctionSite site;
  /// Op indices, ascending. Empty if it is about the function as a whole.
  std::vector<int> ops;
  /// How many of those ops there are of each type.
  std::map<std::string, int> op_types;
  /// Of the first op that has one.
  std::optional<SourceLine> source;
  /// The actual value, the limit and what follows, as sentences.
  std::string message;
  /// The rule's remedy, or one for this case.
  std::string remedy;
  /// The forecast time that it costs each call; 0 if none or not known.
  double cost_ms = 0;
  /// Left empty by the rules, for whoever knows the repairs to fill in.
  std::optional<RepairGrade> repair;
  /// Set for a finding that a baseline accepts.
  bool is_accepted = false;
};

/// The catalogue, in the order of the manual.
std::span<const Rule* const> all_rules();

/// The rule called `id`. Throws an Error with a suggestion if there is none.
const Rule& rule_named(std::string_view id);

}  // namespace aneroid
