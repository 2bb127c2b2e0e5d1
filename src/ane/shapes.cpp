#include "ane/shapes.h"

namespace aneroid {

std::vector<Shape> default_shapes(const Function& function) {
  std::vector<Shape> shapes(function.values.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!function.values[i].type.is_static()) {
      shapes[i] = function.values[i].type.shape;
    }
  }
  return shapes;
}

}  // namespace aneroid
