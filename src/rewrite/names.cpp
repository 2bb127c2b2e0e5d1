#include "rewrite/names.h"

#include <algorithm>
#include <array>

namespace aneroid {

std::string legal_name(std::string_view wanted) {
  constexpr std::array kReserved = {"any",     "bool",  "dict",   "false", "func", "list",
                                    "program", "state", "tensor", "true",  "tuple"};
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string name(wanted);
  std::ranges::replace_if(name, [&](char c) { return !is_digit(c) && !is_letter(c); }, '_');
  const bool is_reserved = dtype_named(name) || std::ranges::count(kReserved, name) > 0;
  return name.empty() || is_digit(name[0]) || is_reserved ? "v_" + name : name;
}

void set_op_name(Op& op, std::string_view name) {
  std::erase_if(op.attributes, [](const Attribute& attribute) { return attribute.name == "name"; });
  op.attributes.push_back({"name", make_literal(string_scalar(name))});
}

}  // namespace aneroid
