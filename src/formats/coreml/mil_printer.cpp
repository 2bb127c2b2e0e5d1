#include <algorithm>

#include "formats/coreml/mil_shapes.h"
#include "formats/coreml/mil_text.h"
#include "formats/coreml/mil_values.h"
#include "support/text.h"

namespace aneroid::coreml {
namespace {

/// The attributes in brackets, with `extra` last; nothing if there are none.
std::string print_attributes(const std::vector<Attribute>& attributes,
                             const std::string& extra = {}) {
  std::string text = join(attributes, ", ", [](const Attribute& attribute) {
    return attribute.name + " = " + print_literal(*attribute.value);
  });
  text += text.empty() || extra.empty() ? extra : ", " + extra;
  return text.empty() ? text : "[" + text + "]";
}

class FunctionPrinter {
 public:
  FunctionPrinter(const Function& function, std::string& out) : function_(function), out_(out) {}

  void print() {
    const Opset opset = function_.opset();
    const std::string tag = opset == Opset::Future ? function_.opset_name
                                                   : fmt::format("ios{}", static_cast<int>(opset));
    const std::string attributes =
        print_attributes(function_.attributes, print_flexible_shapes(function_.signature));
    out_ += printable(fmt::format("    func {}<{}>({}) {}{}", function_.name, tag,
                                  declarations(function_.inputs), attributes,
                                  attributes.empty() ? "" : " "));
    print_body(function_.body, "    ");
    out_ += ";\n";
  }

 private:
  std::string declarations(const std::vector<ValueId>& ids) const {
    return join(ids, ", ", [&](ValueId id) {
      return print_type(function_[id].type) + " " + function_[id].name;
    });
  }

  std::string operands(const std::vector<ValueId>& ids) const {
    return join(ids, ", ", [&](ValueId id) {
      const Value& value = function_[id];
      return value.name.empty() && value.literal ? print_literal(*value.literal) : value.name;
    });
  }

  std::string argument(const Argument& given) const {
    const std::string values = operands(given.values);
    return given.name + " = " + (given.values.size() == 1 ? values : "(" + values + ")");
  }

  void print_body(const Block& block, const std::string& indent) {
    out_ += "{\n";
    for (const Op& op : block.ops) {
      print_op(op, indent + "    ");
    }
    out_ += fmt::format("{}}} -> ({})", indent, printable(operands(block.outputs)));
  }

  void print_op(const Op& op, const std::string& indent) {
    const std::string value =
        op.type == "const" ? "val = " + print_literal(*function_[op.outputs[0]].literal) : "";
    out_ += printable(fmt::format(
        "{}{}{}{}({}){}", indent, declarations(op.outputs), op.outputs.empty() ? "" : " = ",
        op.type, join(op.inputs, ", ", [&](const Argument& a) { return argument(a); }),
        print_attributes(op.attributes, value)));
    for (const Block& block : op.blocks) {
      out_ += fmt::format("\n{}    ({}){} ", indent, printable(declarations(block.inputs)),
                          printable(print_attributes(block.attributes)));
      print_body(block, indent + "    ");
    }
    out_ += ";\n";
  }

  const Function& function_;
  std::string& out_;
};

}  // namespace

std::string print_mil(const Program& program) {
  const std::string attributes = printable(print_attributes(program.attributes));
  std::string text =
      fmt::format("program(1.3)\n{}{}{{\n", attributes, attributes.empty() ? "" : "\n");
  for (const Function& function : program.functions) {
    FunctionPrinter(function, text).print();
  }
  return text + "}\n";
}

}  // namespace aneroid::coreml
