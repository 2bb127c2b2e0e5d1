#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

namespace aneroid::passes {

/// A module takes `pixel * scale + bias`. Each has one number, or one for each channel.
struct PixelScale {
  std::vector<double> scale = {1};
  std::vector<double> bias = {0};

  PixelScale inverse() const;
  /// `pixels` are [1, channels, height, width].
  Tensor applied_to(const Tensor& pixels) const;
};

/// Has the ops that read the input `name` read it scaled, in the dtype that they compute in.
void scale_pixels(Function& function, const std::string& name, const PixelScale& scale);

/// What that, or coremltools, put after the input.
PixelScale pixel_scale_of(const Function& function, const std::string& name);

/// Has the function take what its module did, by undoing `scale` in fp32 before all else.
void unscale_pixels(Function& function, const std::string& name, const PixelScale& scale);

}  // namespace aneroid::passes
