#include "formats/coreml/proto_function.h"

#include <algorithm>

#include "formats/coreml/proto_values.h"
#include "formats/coreml/scope.h"
#include "support/interruption.h"

namespace aneroid::coreml {
namespace {

enum FunctionField { kInputs = 1, kOpset, kBodies, kAttributes };
enum BlockField { kBlockInputs = 1, kBlockOutputs, kBlockOps, kBlockAttributes };
enum OpField { kOpType = 1, kOpInputs, kOpOutputs, kOpBlocks, kOpAttributes };
enum BindingField { kName = 1, kInlineValue };

class FunctionReader {
 public:
  FunctionReader(const Bytes& message, WeightReader& weights)
      : message_(message), weights_(weights) {}

  Function read() && {
    function_.opset_name = bytes_field(message_.view(), kOpset);
    std::optional<std::string_view> body;
    for (Fields field(message_.view()); field.next();) {
      if (field.number() == kInputs) {
        function_.inputs.push_back(read_named_value(field.bytes()));
      } else if (field.number() == kBodies &&
                 bytes_field(field.bytes(), 1) == function_.opset_name) {
        body = bytes_field(field.bytes(), 2);
      } else if (field.number() == kAttributes) {
        function_.attributes.push_back(attribute(field));
      } else if (field.number() != kOpset) {
        function_.unknown_fields += field.raw();
      }
    }
    require(body.has_value(), "it has no body for its opset `{}`", function_.opset_name);
    std::ranges::sort(function_.attributes, {}, &Attribute::name);
    function_.body = read_block(*body);
    number_ops(function_);
    return std::move(function_);
  }

 private:
  Attribute attribute(const Fields& field) {
    return read_attribute(message_.share(field.bytes()), weights_);
  }

  ValueId read_named_value(std::string_view message) {
    std::string_view name;
    std::string_view type;
    bool lossy = false;
    for (Fields field(message); field.next();) {
      name = field.number() == 1 ? field.bytes() : name;
      type = field.number() == 2 ? field.bytes() : type;
      lossy = lossy || field.number() > 2;
    }
    require(!name.empty(), "a value has no name");
    Value value{.name = std::string(name), .type = read_type(type, lossy)};
    value.encoded = lossy ? message : "";
    return scope_.define(name, std::move(value));
  }

  ValueId read_binding(std::string_view message) {
    for (Fields field(message); field.next();) {
      if (field.number() == kName) {
        return scope_.find(field.bytes());
      }
      if (field.number() == kInlineValue) {
        auto literal =
            std::make_shared<const Literal>(read_literal(message_.share(field.bytes()), weights_));
        return scope_.define("", {.type = literal->type, .literal = literal});
      }
    }
    fail("an argument has neither a name nor a value");
  }

  Argument read_argument(std::string_view entry) {
    Argument argument{.name = std::string(bytes_field(entry, 1))};
    for (Fields field(bytes_field(entry, 2)); field.next();) {
      if (field.number() == 1) {
        argument.values.push_back(read_binding(field.bytes()));
      } else {
        argument.unknown_fields += field.raw();
      }
    }
    return argument;
  }

  Op read_op(std::string_view message) {
    Interruptible::poll();
    Op op;
    for (Fields field(message); field.next();) {
      if (field.number() == kOpType) {
        op.type = field.bytes();
      } else if (field.number() == kOpInputs) {
        op.inputs.push_back(read_argument(field.bytes()));
      } else if (field.number() == kOpBlocks) {
        op.blocks.push_back(read_block(field.bytes()));
      } else if (field.number() == kOpAttributes) {
        op.attributes.push_back(attribute(field));
      } else if (field.number() != kOpOutputs) {
        op.unknown_fields += field.raw();
      }
    }
    // Last, so that neither the arguments nor the blocks can refer to them.
    for (Fields field(message); field.next();) {
      if (field.number() == kOpOutputs) {
        op.outputs.push_back(read_named_value(field.bytes()));
      }
    }
    normalise(function_, op);
    return op;
  }

  Block read_block(std::string_view message) {
    const size_t mark = scope_.enter();
    Block block;
    std::vector<std::string_view> ops;
    std::vector<std::string_view> outputs;
    for (Fields field(message); field.next();) {
      if (field.number() == kBlockInputs) {
        block.inputs.push_back(read_named_value(field.bytes()));
      } else if (field.number() == kBlockOutputs) {
        outputs.push_back(field.bytes());
      } else if (field.number() == kBlockOps) {
        ops.push_back(field.bytes());
      } else if (field.number() == kBlockAttributes) {
        block.attributes.push_back(attribute(field));
      } else {
        block.unknown_fields += field.raw();
      }
    }
    require(std::ssize(ops) <= kMaxValues, "it has more than {} ops", kMaxValues);
    block.ops.reserve(ops.size());
    scope_.reserve(ops.size());
    for (const std::string_view op : ops) {
      block.ops.push_back(read_op(op));
    }
    for (const std::string_view name : outputs) {
      block.outputs.push_back(scope_.find(name));
    }
    std::ranges::sort(block.attributes, {}, &Attribute::name);
    scope_.leave(mark);
    return block;
  }

  const Bytes& message_;
  WeightReader& weights_;
  Function function_;
  Scope scope_{function_};
};

class FunctionWriter {
 public:
  FunctionWriter(const Function& function, WeightWriter& weights)
      : function_(function), weights_(weights) {}

  Message write() {
    Message message;
    add_named_values(kInputs, function_.inputs, message);
    return message.text(kOpset, function_.opset_name)
        .entry(kBodies, function_.opset_name, write_block(function_.body).encoded())
        .raw(write_attributes(kAttributes, function_.attributes, weights_).encoded())
        .raw(function_.unknown_fields);
  }

 private:
  void add_named_values(int number, const std::vector<ValueId>& ids, Message& message) {
    for (const ValueId id : ids) {
      const Value& value = function_[id];
      Message named = Message().text(1, value.name);
      bool lossy = false;
      const bool keeps_type =
          !value.encoded.empty() && read_type(bytes_field(value.encoded, 2), lossy) == value.type;
      if (!keeps_type) {
        named.message(2, write_type(value.type));
      }
      for (Fields field(value.encoded); field.next();) {
        named.raw(field.number() > (keeps_type ? 1 : 2) ? field.raw() : "");
      }
      message.message(number, named);
    }
  }

  /// A new weight goes to the weight file; one that was read inline stays inline.
  Message write_constant(const Op& op, const Literal& literal) {
    const bool to_file = op.is_constant() && literal.encoded.empty() && literal.type.is_tensor() &&
                         belongs_in_weight_file(literal.tensor, function_.opset());
    return write_literal(literal, to_file, weights_);
  }

  Message write_argument(const Op& op, const Argument& argument) {
    Message bindings;
    for (const ValueId id : argument.values) {
      const Value& value = function_[id];
      bindings.message(1, value.name.empty()
                              ? Message().message(kInlineValue, write_constant(op, *value.literal))
                              : Message().bytes(kName, value.name));
    }
    return bindings.raw(argument.unknown_fields);
  }

  Message write_op(const Op& op) {
    Interruptible::poll();
    Message message = Message().text(kOpType, op.type);
    for (const Argument& argument : op.inputs) {
      message.entry(kOpInputs, argument.name, write_argument(op, argument).encoded());
    }
    add_named_values(kOpOutputs, op.outputs, message);
    for (const Block& block : op.blocks) {
      message.message(kOpBlocks, write_block(block));
    }
    for (const Attribute& attribute : op.attributes) {
      message.entry(kOpAttributes, attribute.name, write_constant(op, *attribute.value).encoded());
    }
    if (op.type == "const") {
      const Literal& value = *function_[op.outputs.at(0)].literal;
      message.entry(kOpAttributes, "val", write_constant(op, value).encoded());
    }
    return message.raw(op.unknown_fields);
  }

  Message write_block(const Block& block) {
    Message message;
    add_named_values(kBlockInputs, block.inputs, message);
    for (const ValueId id : block.outputs) {
      message.bytes(kBlockOutputs, function_[id].name);
    }
    for (const Op& op : block.ops) {
      message.message(kBlockOps, write_op(op));
    }
    return message.raw(write_attributes(kBlockAttributes, block.attributes, weights_).encoded())
        .raw(block.unknown_fields);
  }

  const Function& function_;
  WeightWriter& weights_;
};

}  // namespace

Function read_function(const Bytes& message, WeightReader& weights) {
  return FunctionReader(message, weights).read();
}

Message write_function(const Function& function, WeightWriter& weights) {
  return FunctionWriter(function, weights).write();
}

Attribute read_attribute(const Bytes& entry, WeightReader& weights) {
  const Bytes value = entry.share(bytes_field(entry.view(), 2));
  return {std::string(bytes_field(entry.view(), 1)),
          std::make_shared<const Literal>(read_literal(value, weights))};
}

Message write_attributes(int number, const std::vector<Attribute>& attributes,
                         WeightWriter& weights) {
  Message message;
  for (const Attribute& attribute : attributes) {
    message.entry(number, attribute.name,
                  write_literal(*attribute.value, false, weights).encoded());
  }
  return message;
}

}  // namespace aneroid::coreml
