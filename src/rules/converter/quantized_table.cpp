#include <algorithm>

#include "analysis/patterns.h"
#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

/// The bits that the decoder stores for each element; 8 where it does not show them.
int stored_bits(const Graph& graph, const Op& decoder) {
  const auto dtype = dtype_of(graph, decoder, decoder.input("data") ? "data" : "indices");
  return dtype ? bits_of(*dtype) : 8;
}

bool is_table_of_positions(const Graph& graph, const Op& decoder) {
  const std::vector<std::string_view> words = split(graph.function.name_of(decoder), '_');
  const bool is_named = std::ranges::any_of(words, [](std::string_view word) {
    return word == "freqs" || word == "rope" || word == "rotary" || word == "cos" || word == "sin";
  });
  return std::ranges::any_of(graph.uses.users(decoder.outputs[0]), [&](const Op* user) {
    const bool is_sliced = has_trait(*user, kSlices) && !graph.is_constant(*user, "begin");
    return is_sliced || (is_named && is_one_of(*user, {"gather", "mul", "slice_by_index"}));
  });
}

void check_quantized_table(Subject& subject) {
  const Graph& graph = subject.graph;
  const Ops ops =
      subject.ops(kQuantized, [&](const Op& op) { return is_table_of_positions(graph, op); });
  if (ops.empty()) {
    return;
  }
  const int bits = stored_bits(graph, *ops[0]);
  subject
      .report(ops, fmt::format("{} looks like a table of positions, and is quantised to {} bits.{}",
                               subject.name(*ops[0]), bits, likewise(ops.size(), "table")))
      .severity = bits < 8 ? Severity::Warning : Severity::Note;
}

}  // namespace

Rule quantized_table() {
  return {
      .id = "quantized-table",
      .title = "A table of positions was quantised along with the weights",
      .explanation =
          "A quantiser that takes every large constant also takes the sines and cosines of rotary "
          "embeddings. At 4 bits that moves the keys of ExecuTorch's static Llama by up to 7%. A "
          "table is recognised by being sliced at a run-time position, or by being looked up "
          "under a name such as `freqs` or `rope`. At 8 bits it is a note.",
      .remedy = "Leave the table out of quantisation, by op type or by name.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/issues/8445", sources::kStaticLlama},
      .check = check_quantized_table,
  };
}

}  // namespace aneroid::rules
