#pragma once

#include "compiler/app_interface.h"
#include "compiler/as_module.h"
#include "lower/exported.h"
#include "passes/legalize.h"

namespace aneroid::compiler {

/// Gives a program the interface that was asked for. Its functions are in the order of their use.
class Dressing {
 public:
  /// Throws an Error for what no model, or no .pte, can have. `wanted` must outlive this.
  Dressing(const AppInterface& wanted, bool is_package);

  /// Throws an Error for a name that none of the programs has.
  void require_known_names(const std::vector<const lower::LoweredProgram*>& programs) const;
  /// Those of the program's inputs, by position, that are images.
  ImageInputs image_inputs(const lower::LoweredProgram& program) const;
  /// Before legalising: the names and the dtypes.
  void describe_ports(lower::LoweredProgram& program, passes::BoundaryOptions& boundary) const;
  /// After it: the scaling of pixels.
  void scale_images(lower::LoweredProgram& legal) const;
  /// Once the model is built: all that a package's description holds, and its classifier.
  void finish(Model& model) const;

 private:
  std::string new_name(const std::string& name) const;
  /// The entry, under either of its names, for the port whose new name is `name`.
  template <typename Value>
  const Value* entry_for(const std::map<std::string, Value>& entries,
                         const std::string& name) const;
  void describe_features(Function& function) const;

  const AppInterface& wanted_;
};

}  // namespace aneroid::compiler
