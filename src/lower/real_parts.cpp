#include "lower/real_parts.h"

#include <algorithm>
#include <set>

#include "lower/aten_ops.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::lower {
namespace {

using torch::Argument;
using torch::Node;

enum class Part : uint8_t { Real, Imaginary };

bool is_listed(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

Argument name_argument(std::string text) {
  return {Argument::Kind::Name, std::move(text)};
}

Argument int_argument(int64_t value) {
  return {.kind = Argument::Kind::Int, .integer = value};
}

Argument part_name(const Argument& whole, Part part) {
  return name_argument(whole.text + (part == Part::Real ? ".real" : ".imag"));
}

/// Without its namespace, and without the mark of an op that works in place.
std::string plain_name(const Node& node) {
  const std::string name = node.op.substr(node.op.rfind(':') + 1);
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

bool is_linear(const Node& node) {
  const AtenOp* op = find_aten_op(node.op).op;
  const bool reinterprets =
      plain_name(node) == "view" && node.inputs.size() == 2 && node.inputs[1].first == "dtype";
  return op != nullptr && !reinterprets &&
         (op->aliasing != Aliasing::Computes ||
          is_listed(plain_name(node),
                    "_assert_tensor_metadata add cumsum diff index_add index_put masked_fill mean "
                    "neg rsub scalar_tensor scatter_add sub sum sym_numel sym_size trace where"));
}

class PartSplitter {
 public:
  explicit PartSplitter(const torch::FxGraph& graph) : source_(graph) {
    for (const auto& [name, info] : graph.values) {
      result_.values[name] = info.as_reals();
      if (info.is_complex) {
        for (const Part part : {Part::Real, Part::Imaginary}) {
          (result_.values[part_name(name_argument(name), part).text] = info).is_complex = false;
        }
      }
    }
  }

  torch::FxGraph run() && {
    result_.inputs = source_.inputs;
    std::ranges::for_each(source_.inputs, [&](const Argument& input) { unpack(input, input); });
    for (const Node& node : source_.nodes) {
      place_ = {.source = node.source, .module = node.module};
      follow_memory(node);
      split_node(node);
    }
    std::ranges::transform(source_.outputs, std::back_inserter(result_.outputs),
                           [&](const Argument& output) { return packed(output); });
    return std::move(result_);
  }

 private:
  bool is_complex(const Argument& given) const {
    const auto info = source_.values.find(given.text);
    return given.kind == Argument::Kind::Complex ||
           (given.kind == Argument::Kind::Name && info != source_.values.end() &&
            info->second.is_complex) ||
           std::ranges::any_of(given.items, [&](const auto& item) { return is_complex(item); });
  }

  bool gives_complex(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const auto& one) { return is_complex(one); });
  }

  void add(std::string op, decltype(Node::inputs) inputs, std::vector<Argument> outputs) {
    result_.nodes.push_back(
        {std::move(op), std::move(inputs), std::move(outputs), place_.source, place_.module});
  }

  /// A new name for a tensor like `other`.
  Argument name_like(const Argument& other) {
    require(result_.values.contains(other.text), "the type of `{}` is not recorded", other.text);
    const std::string name = fmt::format("{}.{}", other.text, result_.values.size());
    result_.values[name] = result_.values.at(other.text);
    return name_argument(name);
  }

  /// Makes the parts of `whole` views of `pairs`.
  void unpack(const Argument& pairs, const Argument& whole) {
    for (int64_t i = 0; i < 2 && is_complex(whole); ++i) {
      add("aten::select", {{"self", pairs}, {"dim", int_argument(-1)}, {"index", int_argument(i)}},
          {part_name(whole, static_cast<Part>(i))});
    }
  }

  void pack(const Argument& whole, const Argument& pairs) {
    const Argument parts{
        .kind = Argument::Kind::List,
        .items = {part_name(whole, Part::Real), part_name(whole, Part::Imaginary)}};
    add("aten::stack", {{"tensors", parts}, {"dim", int_argument(-1)}}, {pairs});
  }

  Argument packed(Argument given) {
    if (given.kind == Argument::Kind::Graph) {
      given.graph = std::make_shared<const torch::FxGraph>(in_real_parts(*given.graph));
    } else if (given.kind == Argument::Kind::Name && is_complex(given)) {
      const Argument pairs = name_like(given);
      pack(given, pairs);
      return pairs;
    }
    std::ranges::for_each(given.items, [&](Argument& item) { item = packed(item); });
    return given;
  }

  /// `zero` makes the imaginary part of what is real.
  template <typename Zero>
  Argument part_of(Argument given, Part part, Zero zero) {
    if (given.kind == Argument::Kind::List) {
      std::ranges::for_each(given.items, [&](Argument& item) { item = part_of(item, part, zero); });
      return given;
    }
    if (is_complex(given)) {
      return given.kind == Argument::Kind::Name ? part_name(given, part)
                                                : given.items.at(static_cast<size_t>(part));
    }
    return part == Part::Real || given.kind == Argument::Kind::None ? given : zero(given);
  }

  Argument zeros_like(const Argument& given) {
    if (given.kind != Argument::Kind::Name) {
      return int_argument(0);
    }
    const Argument zeros = name_like(given);
    add("aten::zeros_like", {{"self", given}}, {zeros});
    return zeros;
  }

  /// Two views become copies here, which differ only once the memory is written to.
  void follow_memory(const Node& node) {
    const AtenTarget target = find_aten_op(node.op);
    if (node.inputs.empty() || node.inputs[0].second.kind != Argument::Kind::Name) {
      return;
    }
    const Argument& first = node.inputs[0].second;
    const std::string owner = owners_.try_emplace(first.text, first.text).first->second;
    const auto out =
        std::ranges::find(node.inputs, "out", [](const auto& input) { return input.first; });
    require(out == node.inputs.end(), "{} has `out`, which is not supported beside complex numbers",
            node.op);
    require(!target.is_in_place || !copied_.contains(owner),
            "{} writes to memory that `view_as_real` or `conj` also shows; clone it first",
            node.op);
    const bool is_copied =
        is_complex(first) && is_listed(plain_name(node), "view_as_real conj _conj");
    const bool shares = is_copied || target.is_in_place ||
                        is_listed(plain_name(node), "view_as_complex imag") ||
                        (target.op != nullptr && target.op->aliasing > Aliasing::Moves);
    for (const Argument& output : node.outputs) {
      owners_[output.text] = shares ? owner : output.text;
    }
    if (is_copied) {
      copied_.insert(owner);
    }
  }

  void split_node(Node node) {
    const std::string name = plain_name(node);
    const auto reads_complex = [&](const auto& input) { return is_complex(input.second); };
    const bool is_unary = node.inputs.size() == 1 && node.outputs.size() == 1;
    if (node.op.starts_with("higher_order::")) {
      std::ranges::for_each(node.inputs, [&](auto& input) { input.second = packed(input.second); });
      result_.nodes.push_back(node);
      std::ranges::for_each(node.outputs, [&](const Argument& output) { unpack(output, output); });
    } else if (!gives_complex(node) && std::ranges::none_of(node.inputs, reads_complex)) {
      result_.nodes.push_back(node);
    } else if (is_unary && is_listed(name, "view_as_complex view_as_complex_copy")) {
      unpack(node.inputs[0].second, node.outputs[0]);
    } else if (is_unary && is_listed(name, "view_as_real view_as_real_copy")) {
      pack(node.inputs[0].second, node.outputs[0]);
    } else if (is_unary && is_listed(name, "real imag")) {
      const Part part = name == "real" ? Part::Real : Part::Imaginary;
      add("aten::alias", {{"self", part_name(node.inputs[0].second, part)}}, node.outputs);
    } else if (is_linear(node) && find_aten_op("complex::" + name).op == nullptr &&
               !is_listed(name, "mH adjoint matrix_H") && !gives_truths(node)) {
      add_for_part(node, Part::Real);
      if (gives_complex(node)) {
        add_for_part(node, Part::Imaginary);
      }
    } else {
      add_with_both_parts(node);
    }
  }

  bool gives_truths(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const Argument& output) {
      const auto info = source_.values.find(output.text);
      return info != source_.values.end() && info->second.type.dtype == DType::Bool;
    });
  }

  void add_for_part(Node node, Part part) {
    const auto zero = [&](const Argument& given) { return zeros_like(given); };
    if (part == Part::Imaginary && is_listed(plain_name(node), "ones ones_like new_ones")) {
      add("aten::zeros_like", {{"self", part_name(node.outputs[0], Part::Real)}},
          {part_name(node.outputs[0], part)});
      return;
    }
    for (auto& [name, given] : node.inputs) {
      const bool holds_data = is_listed(
          name, "a append fill_value input other prepend s self source src tensors value values");
      given = holds_data ? part_of(given, part, zero) : given;
    }
    std::ranges::for_each(node.outputs,
                          [&](Argument& output) { output = part_of(output, part, zero); });
    result_.nodes.push_back(std::move(node));
  }

  void add_with_both_parts(const Node& node) {
    const auto none = [](const Argument& /*real*/) { return Argument(); };
    const AtenOp* plain = find_aten_op(node.op).op;
    const bool knows_parts = plain != nullptr && takes(*plain, "self_imag");
    Node whole{
        knows_parts ? node.op : "complex::" + plain_name(node), {}, {}, node.source, node.module};
    for (const auto& [name, given] : node.inputs) {
      whole.inputs.emplace_back(name, part_of(given, Part::Real, none));
      if (is_complex(given)) {
        whole.inputs.emplace_back(name + "_imag", part_of(given, Part::Imaginary, none));
      }
    }
    for (const Argument& output : node.outputs) {
      whole.outputs.push_back(part_of(output, Part::Real, none));
      if (is_complex(output)) {
        whole.outputs.push_back(part_name(output, Part::Imaginary));
      }
    }
    result_.nodes.push_back(whole);
    for (size_t i = 0; node.op.ends_with('_') && i < std::min<size_t>(whole.outputs.size(), 2);
         ++i) {
      const Argument target = part_of(node.inputs.at(0).second, static_cast<Part>(i), none);
      add("aten::copy_", {{"self", target}, {"src", whole.outputs[i]}}, {whole.outputs[i]});
    }
  }

  const torch::FxGraph& source_;
  torch::FxGraph result_;
  /// Where the nodes that are being added come from.
  Node place_;
  /// The tensor whose memory each one shows, and those of which a copy stands for a view.
  std::map<std::string, std::string> owners_;
  std::set<std::string> copied_;
};

}  // namespace

bool has_complex_values(const torch::FxGraph& graph) {
  const auto nests_any = [](const Node& node) {
    return std::ranges::any_of(node.inputs, [](const auto& input) {
      return input.second.graph && has_complex_values(*input.second.graph);
    });
  };
  return std::ranges::any_of(graph.values, [](const auto& one) { return one.second.is_complex; }) ||
         std::ranges::any_of(graph.nodes, nests_any);
}

torch::FxGraph in_real_parts(const torch::FxGraph& graph) {
  return PartSplitter(graph).run();
}

}  // namespace aneroid::lower
