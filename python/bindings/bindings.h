#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>
#include <utility>
#include <vector>

#include "ir/tensor.h"

namespace aneroid::python {

namespace nb = nanobind;

/// What a function takes for an array. nanobind copies one that is laid out otherwise.
using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

using NamedArrays = std::vector<std::pair<std::string, InputArray>>;

/// A view of the array's data, good only while the array is. Throws an Error for a dtype that is
/// not a real number or a boolean.
Tensor borrow_tensor(const InputArray& array);

/// A NumPy array with its own copy of the data. A dtype that NumPy lacks is widened.
nb::object to_numpy(const Tensor& tensor);

void bind_compiling(nb::module_& module);
void bind_program(nb::module_& module);
void bind_delegate(nb::module_& module);
void bind_model_tasks(nb::module_& module);
void bind_predictor(nb::module_& module);
void bind_probe(nb::module_& module);
void bind_tasks(nb::module_& module);

}  // namespace aneroid::python
