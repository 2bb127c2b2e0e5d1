#include "rules/converter/diagonal_as_mask.h"

#include <algorithm>

#include "rules/catalogue.h"
#include "rules/patterns.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// Whether `name` is what an exporter calls a node of the op `diagonal`, whatever it then appends.
bool names_diagonal(std::string_view name) {
  const std::vector<std::string_view> words = split(name, '_');
  auto word = words.begin();
  word += word != words.end() && *word == "aten" ? 1 : 0;
  if (word == words.end() || *word != "diagonal") {
    return false;
  }
  return std::all_of(word + 1, words.end(), [](std::string_view rest) {
    return rest == "copy" || rest == "default" || rest == "cast" || rest == "fp16" ||
           rest.find_first_not_of("0123456789") == std::string_view::npos;
  });
}

std::string_view label_of(const Op& op) {
  const Literal* label = find_attribute(op.attributes, "name");
  const bool is_text =
      label != nullptr && label->tensor.dtype() == DType::String && label->tensor.count() == 1;
  return is_text ? std::string_view(label->tensor.strings()[0]) : std::string_view();
}

/// Whether a method expects the result of `op` with one axis fewer.
bool is_expected_as_diagonal(const Graph& graph, const std::vector<DelegateCall>& calls,
                             const Op& op) {
  return std::ranges::any_of(calls, [&](const DelegateCall& call) {
    return std::ranges::any_of(call.outputs, [&](const BoundArgument& output) {
      return output.value && before_casts(graph, *output.value) == op.outputs[0] &&
             call.host(output).is_tensor() &&
             call.host(output).tensor.shape.size() + 1 == graph.result_shape(op).size();
    });
  });
}

/// Whether the matrix is only summed whole, as in a trace, for which the mask gives the same.
bool is_only_summed(const Graph& graph, const Op& op) {
  const Ops& users = graph.uses.users(op.outputs[0]);
  return graph.result_shape(op).size() == 2 && !graph.uses.is_returned(op.outputs[0]) &&
         !users.empty() && std::ranges::all_of(users, [&](const Op* user) {
           return user->type == "reduce_sum" && graph.result_shape(*user).empty();
         });
}

void check(Subject& subject) {
  const std::vector<DiagonalMask> masks = find_diagonal_masks(subject.graph, subject.calls);
  for (const bool is_certain : {true, false}) {
    Ops ops;
    for (const DiagonalMask& mask : masks) {
      if (mask.is_certain == is_certain) {
        ops.push_back(mask.op);
      }
    }
    if (!ops.empty()) {
      Finding& finding = subject.report(
          ops, fmt::format("{} {} `torch.diagonal`, but it masks the matrix and keeps all of {}.{}",
                           subject.name(*ops[0]), is_certain ? "stands for" : "is named after",
                           to_string(subject.graph.result_shape(*ops[0])), likewise(ops.size())));
      finding.severity = is_certain ? Severity::Error : Severity::Warning;
    }
  }
}

}  // namespace

std::vector<DiagonalMask> find_diagonal_masks(const Graph& graph,
                                              const std::vector<DelegateCall>& calls) {
  std::vector<DiagonalMask> masks;
  for_each_op(graph.function.body, [&](const Op& op) {
    if (op.type != "band_part" || op.outputs.empty() || graph.integer(op, "lower", -1) != 0 ||
        graph.integer(op, "upper", -1) != 0) {
      return;
    }
    bool is_named = false;
    bool is_certain = is_expected_as_diagonal(graph, calls, op);
    for (const std::string_view name :
         {std::string_view(graph.function.name_of(op)), label_of(op)}) {
      is_named |= names_diagonal(name);
      // A person may call a real mask "diagonal", but not these.
      is_certain |= names_diagonal(name) && (name.starts_with("aten_") || contains(name, "_copy"));
    }
    if ((is_named || is_certain) && !is_only_summed(graph, op)) {
      masks.push_back({&op, is_certain});
    }
  });
  return masks;
}

Rule rules::diagonal_as_mask() {
  return {
      .id = "diagonal-as-mask",
      .title = "`torch.diagonal` was lowered to a mask",
      .explanation =
          "coremltools 8.3 and 9.0 lower `diagonal` to `band_part`, which zeroes the rest of the "
          "matrix and keeps its shape. As a result it overruns the method's memory. Inside a "
          "model it is silent: the mean of the diagonal of a 5x5 matrix comes out five times too "
          "small. The op is told from a real `band_part` by its name, or by the shape that the "
          "method expects of it.",
      .remedy =
          "Take the diagonal by indexing, `x[i, i]` with `i = torch.arange(n)`, or compile the "
          ".pt2 with `aneroid compile`.",
      .severity = Severity::Error,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/issues/11718"},
      .check = check,
  };
}

}  // namespace aneroid
