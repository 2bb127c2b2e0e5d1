// A package may take images, give labels, and leave its buffers to the app. To be compared with its
// PyTorch module, it is first made to take and give what that does.
#pragma once

#include "host/runner.h"
#include "passes/pixels.h"

namespace aneroid::compiler {

struct ImageInput {
  /// Among the module's inputs.
  size_t position = 0;
  std::string name;
  Shape shape;
  bool is_bgr = false;
  passes::PixelScale scale;
};

using ImageInputs = std::vector<ImageInput>;

/// Those of a package's function, with the scales that its first ops show.
ImageInputs image_inputs_of(const Model& model, const std::string& function);

/// The steps, with what the module takes in the place of each photo.
Steps without_photos(Steps steps, const ImageInputs& images,
                     const std::vector<Runner::Input>& inputs);

/// A copy that undoes the scaling of `images`, and gives scores in place of labels.
Model undressed(Model package, const ImageInputs& images);

/// If `package` takes and returns the buffers of `source`, gives it a host that keeps them.
void keep_buffers(Model& package, const Model& source);

}  // namespace aneroid::compiler
