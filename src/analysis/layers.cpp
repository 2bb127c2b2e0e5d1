#include "analysis/layers.h"

#include <set>

namespace aneroid {
namespace {

/// Decoders chain two or three deep: sparse, then palette, then scale.
constexpr int kMostDecoders = 4;

double literal_bytes(const Literal& literal) {
  return literal.type.is_tensor() ? static_cast<double>(literal.tensor.byte_size()) : 0;
}

const Op* decoder_of(const Graph& graph, ValueId id) {
  const Op* producer = graph.uses.producer(id);
  return producer != nullptr && producer->is_decoder() ? producer : nullptr;
}

double stored_bytes(const Graph& graph, ValueId id, int depth) {
  const Op* decoder = decoder_of(graph, id);
  if (decoder == nullptr || depth == kMostDecoders) {
    return graph.bytes(id);
  }
  double bytes = 0;
  for (const Argument& argument : decoder->inputs) {
    bytes += argument.values.empty() ? 0 : stored_bytes(graph, argument.values[0], depth + 1);
  }
  for (const Attribute& attribute : decoder->attributes) {
    bytes += literal_bytes(*attribute.value);
  }
  return bytes;
}

/// The axis of a layer's weights that runs over its outputs.
size_t output_axis(const Graph& graph, const Op& op, ValueId weight) {
  const size_t rank = graph.shape(weight).size();
  if (op.type != "matmul" || rank < 2) {
    return op.type == "conv_transpose" ? 1 : 0;
  }
  const bool is_left = op.input("x") == weight;
  const bool is_transposed = graph.integer(op, is_left ? "transpose_x" : "transpose_y", 0) != 0;
  return is_left == is_transposed ? rank - 1 : rank - 2;
}

/// Notes how a table of scales or palettes with the shape `table` divides `weight`.
void add_table(WeightFormat& format, const Shape& weight, const Shape& table, size_t outputs,
               bool is_palette) {
  size_t varying = 0;
  for (size_t axis = 0; axis < weight.size() && axis < table.size(); ++axis) {
    varying += table[axis] > 1 ? 1 : 0;
  }
  for (size_t axis = 0; axis < weight.size() && axis < table.size(); ++axis) {
    if (table[axis] <= 1) {
      continue;
    }
    const int64_t shared = std::max<int64_t>(weight[axis] / table[axis], 1);
    if (axis == outputs) {
      format.palette_group = is_palette ? shared : format.palette_group;
    } else if (varying > 1 || (shared > 1 && !is_palette)) {
      format.block = shared;
    }
  }
}

}  // namespace

double stored_bytes(const Graph& graph, ValueId id) {
  return stored_bytes(graph, id, 0);
}

double own_weight_bytes(const Graph& graph, const Op& op) {
  double bytes = 0;
  for (const Argument& argument : op.inputs) {
    for (const ValueId id : argument.values) {
      const bool is_own = is_float(graph.function[id].type.dtype) && graph.uses.is_constant(id) &&
                          graph.uses.users(id).at(0) == &op;
      bytes += is_own ? stored_bytes(graph, id) : 0;
    }
  }
  return bytes;
}

double weight_bytes(const Function& function) {
  std::set<BlobLocation> blobs;
  double bytes = 0;
  const auto add = [&](const LiteralPtr& literal) {
    if (literal != nullptr && (!literal->blob || blobs.insert(*literal->blob).second)) {
      bytes += literal_bytes(*literal);
    }
  };
  for_each_op(function.body, [&](const Op& op) {
    if (op.type == "const") {
      add(op.outputs.empty() ? nullptr : function[op.outputs[0]].literal);
      return;
    }
    for (const Attribute& attribute : op.attributes) {
      add(attribute.value);
    }
    for (const Argument& argument : op.inputs) {
      for (const ValueId id : argument.values) {
        add(function[id].name.empty() ? function[id].literal : nullptr);
      }
    }
  });
  return bytes;
}

std::optional<ValueId> weight_of(const Graph& graph, const Op& op) {
  if (op.type == "matmul") {
    const char* side = graph.is_constant(op, "y") ? "y" : "x";
    return graph.is_constant(op, side) ? op.input(side) : std::nullopt;
  }
  return has_trait(op, kLayer) && graph.is_constant(op, "weight") ? op.input("weight")
                                                                  : std::nullopt;
}

WeightFormat weight_format(const Graph& graph, const Op& op) {
  WeightFormat format;
  const std::optional<ValueId> weight = weight_of(graph, op);
  const Op* decoder = weight ? decoder_of(graph, *weight) : nullptr;
  for (int depth = 0; decoder != nullptr && depth < kMostDecoders; ++depth) {
    const Shape& shape = graph.shape(*weight);
    const size_t outputs = output_axis(graph, op, *weight);
    const Compression kind = compression_of(decoder);
    const bool is_blockwise =
        kind == Compression::Blockwise || kind == Compression::SparseBlockwise;
    if (is_blockwise) {
      add_table(format, shape, graph.shape(*decoder, "scale"), outputs, false);
    } else if (graph.shape(*decoder, "lut").size() == shape.size() + 2) {
      add_table(format, shape, graph.shape(*decoder, "lut"), outputs, true);
    }
    format.is_integer |= is_blockwise || kind == Compression::Affine;
    const auto inner = decoder->input(decoder->input("data") ? "data" : "nonzero_data");
    decoder = inner ? decoder_of(graph, *inner) : nullptr;
  }
  return format;
}

}  // namespace aneroid
