// Arithmetic on sizes and other Python numbers, and the assertions that export leaves in a graph.
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

AtenOp arithmetic(std::string_view names, std::string_view type) {
  return {names, "a b", [type](Call c) {
            const DType dtype =
                is_float(c.common_dtype("a", "b")) || is_float(c.dtype()) ? DType::F32 : DType::I64;
            return binary(type, c.operand("a", dtype), c.operand("b", dtype));
          }};
}

AtenOp of_one(std::string_view names, Var (*compute)(Var)) {
  return {names, "a | x | number", [compute](Call c) { return compute(c.self()); }};
}

Var rounded(std::string_view type, Var x) {
  return is_float(x.dtype()) ? unary(type, x) : x;
}

Lowered nothing(Call /*call*/) {
  return Vars{};
}

}  // namespace

Family scalar_ops() {
  return {
      arithmetic("python::add executorch_prim::add", "add"),
      arithmetic("python::eq executorch_prim::eq", "equal"),
      arithmetic("python::floordiv executorch_prim::floordiv", "floor_div"),
      arithmetic("python::ge executorch_prim::ge", "greater_equal"),
      arithmetic("python::gt executorch_prim::gt", "greater"),
      arithmetic("python::le executorch_prim::le", "less_equal"),
      arithmetic("python::lt executorch_prim::lt", "less"),
      arithmetic("python::mul executorch_prim::mul", "mul"),
      arithmetic("python::ne executorch_prim::ne", "not_equal"),
      arithmetic("python::pow", "pow"),
      arithmetic("python::sub executorch_prim::sub", "sub"),
      arithmetic("python::sym_max executorch_prim::sym_max", "maximum"),
      arithmetic("python::sym_min executorch_prim::sym_min", "minimum"),
      arithmetic("python::truediv executorch_prim::truediv", "real_div"),
      {"python::mod executorch_prim::mod", "a b",
       [](Call c) { return mod(c.value("a"), c.value("b")); }},
      {"python::and_", "a b",
       [](Call c) { return c.operand("a", DType::Bool) & c.operand("b", DType::Bool); }},
      {"python::or_", "a b",
       [](Call c) { return c.operand("a", DType::Bool) | c.operand("b", DType::Bool); }},
      {"python::sym_ite", "b t f",
       [](Call c) { return where(c.tensor("b"), c.value("t"), c.value("f")); }},
      of_one("python::ceil executorch_prim::ceil", [](Var x) { return rounded("ceil", x); }),
      of_one("python::floor", [](Var x) { return rounded("floor", x); }),
      of_one("python::neg executorch_prim::neg", [](Var x) { return -x; }),
      of_one("python::round executorch_prim::round", [](Var x) { return rounded("round", x); }),
      of_one("python::sym_not executorch_prim::sym_not", [](Var x) { return !x; }),
      of_one("python::_sym_sqrt", [](Var x) { return sqrt(cast(x, DType::F32)); }),
      // The conversion to the declared dtype does the work.
      of_one("python::pos python::sym_float python::sym_int python::trunc "
             "executorch_prim::sym_float executorch_prim::trunc",
             [](Var x) { return x; }),
      {"item _local_scalar_dense", "self", [](Call c) { return reshape(c.self(), {}); }},
      {"sym_numel", "self",
       [](Call c) { return product(sizes(c.stored("self"))).var(c.builder()); }},
      {"sym_size", "self dim",
       [](Call c) { return size(c.stored("self"), c.integer("dim")).var(c.builder()); }},
      {"_assert_async _assert_scalar", "self assert_msg", nothing},
      {"_assert_tensor_metadata", "a size stride", nothing},
      {"sym_constrain_range sym_constrain_range_for_size", "size min max", nothing},
  };
}

}  // namespace aneroid::lower
