#pragma once

#include "compiler/dressing.h"
#include "compiler/options.h"
#include "compress/scheme.h"
#include "passes/legalize.h"
#include "passes/passes.h"

namespace aneroid::compiler {

/// What is being made. A forecast is a .pte that is only looked at. A Core AI model is built as a
/// package first.
enum class Product : uint8_t { Pte, Package, Partition, Forecast, CoreAi };

/// The options, checked and in the passes' terms.
struct Settings {
  /// Throws an Error for an option that is not valid.
  Settings(const CompileOptions& options, Product product);

  /// Whether there will be no host that a pass could give work to.
  bool is_self_contained() const { return boundary.is_package || boundary.is_partition; }

  const CompileOptions& options;
  Product product;
  TargetOptions target;
  Opset opset;
  bool is_half;
  passes::BoundaryOptions boundary;
  compress::Goal compression;
  Dressing dressing;
};

}  // namespace aneroid::compiler
