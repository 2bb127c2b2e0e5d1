#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ops/registry.h"
#include "support/thread_pool.h"

namespace aneroid {

/// The arithmetic of a run.
enum class Numerics : uint8_t {
  Declared,  ///< Every result is rounded to its declared type; sums inside an op are fp32.
  Fp32,      ///< Nothing computed is rounded to fp16, outputs and state included.
  Ane,      ///< On the Neural Engine, its published sums, limits, tables and faults; else Declared.
  AneFast,  ///< The same, but sums and roundings are Declared's, which is several times as fast.
};

inline bool models_engine(Numerics numerics) {
  return numerics == Numerics::Ane || numerics == Numerics::AneFast;
}

/// The mode called "declared", "fp32", "ane" or "ane-fast". Throws an Error for any other name.
Numerics numerics_named(std::string_view name);

/// Which Neural Engine is modelled, and for which ops.
struct Quirks {
  /// A chip's name in lower case, such as "a16" or "m1max".
  std::string chip = "a17pro";
  /// Whether an op is forecast to run on the Neural Engine. Null means every fp16 op.
  std::function<bool(const Op&)> on_neural_engine;
};

using Reviser = std::function<void(const OpCall&, Results&)>;

struct SessionOptions {
  Numerics numerics = Numerics::Declared;
  /// 0 means one for each core. Ignored if `pool` is set.
  int threads = 0;
  std::shared_ptr<ThreadPool> pool;
  /// Sees each tensor that an op computes, after rounding. An fp16 value arrives as fp32. Ops are
  /// not fused while there is an observer.
  std::function<void(const Op&, ValueId, const Tensor&)> observer;
  Quirks quirks;
  /// May change the results of a ranking or a comparison, before anything reads them.
  Reviser reviser;
};

using NamedValues = std::map<std::string, Datum>;

/// A function made ready to run, with its state. Separate sessions may run on separate threads.
class Session {
 public:
  /// `function` must outlive the session, unchanged. Throws an Error that names the op if one is
  /// unknown or ill-formed.
  explicit Session(const Function& function, SessionOptions options = {});
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  /// Runs one step. `inputs` are the function's inputs in order, less its states; each is
  /// converted to its declared dtype. The results have their declared dtypes, except that
  /// Numerics::Fp32 gives fp32 for fp16.
  Results run(std::vector<Tensor> inputs);

  /// Sets every state to zeros, as it is at first.
  void reset_state();
  /// A copy of the state called `name`, in the dtype that `run` would return.
  Tensor read_state(std::string_view name) const;
  void write_state(std::string_view name, const Tensor& value);

  /// The states of one sequence of steps, in an opaque form. Empty means zeros.
  using States = std::vector<Tensor>;
  /// Exchanges the session's states with `other`, so that one session serves several sequences.
  void swap_states(States& other);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace aneroid
