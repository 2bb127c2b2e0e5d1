#pragma once

#include <functional>
#include <string>

#include "ane/forecast.h"
#include "ir/model.h"

namespace aneroid {

/// How long one call of an ExecuTorch method is forecast to take.
struct MethodForecast {
  std::string name;
  /// The sum of the three parts below, and the range around it.
  double ms = 0;
  double ms_low = 0;
  double ms_high = 0;
  double core_ml_ms = 0;
  /// The delegate's copies and dtype conversions.
  double boundary_ms = 0;
  /// The method's own portable kernels.
  double host_ms = 0;
  int core_ml_calls = 0;
  int host_kernels = 0;
  /// Calls of other backends, whose time is left out.
  int other_calls = 0;
};

/// The delegate's time to convert the arguments of one call of `function` to and from its dtypes.
double conversion_ms(const Method& method, int instruction, const Function& function,
                     const Chip& chip);

/// A Core ML function with its forecast.
struct Callee {
  const Function* function = nullptr;
  const Forecast* forecast = nullptr;
};

/// `callee_of` is given the index of each instruction that calls a delegate, and returns an empty
/// Callee for one that is not a Core ML function.
MethodForecast forecast_method(const Method& method, const Chip& chip,
                               const std::function<Callee(int instruction)>& callee_of);

}  // namespace aneroid
