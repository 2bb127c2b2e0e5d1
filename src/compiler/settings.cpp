#include "compiler/settings.h"

#include <algorithm>

namespace aneroid::compiler {

Settings::Settings(const CompileOptions& options, Product product)
    : options(options),
      product(product),
      target(options_for(options.target)),
      // Nothing that the compiler emits is newer than this.
      opset(static_cast<Opset>(std::min(target.os.value_or(18), 18))),
      is_half(options.precision == "fp16"),
      boundary{.is_partition = product == Product::Partition,
               .is_package = product == Product::Package || product == Product::CoreAi,
               .needs_bounds = product == Product::Pte || product == Product::Partition,
               .enumerated_shapes = options.enumerated_shapes},
      compression(compress::Goal::parse(options.weights, options.bits, options.layers)),
      dressing(options.interface, product == Product::Package) {
  require(opset >= Opset::Ios15, "ML Programs need iOS 15 or later");
  require(product != Product::CoreAi || target.os.value_or(kFirstCoreAiOs) >= kFirstCoreAiOs,
          "Core AI needs ios27 or macos27");
  require_tolerance(options.tolerance);
  require(is_half || options.precision == "fp32", "`{}` is not a precision; choose fp16 or fp32",
          options.precision);
  // The model will also meet later releases than its minimum.
  target.os.reset();
}

}  // namespace aneroid::compiler
