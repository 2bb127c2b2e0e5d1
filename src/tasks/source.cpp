#include "tasks/source.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "formats/coreml/source_lines.h"
#include "formats/foreign.h"
#include "formats/torch/archive.h"
#include "formats/zip.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

using Nodes = std::vector<const torch::Node*>;
using NodesByName = std::map<std::string, Nodes, std::less<>>;

/// The entry whose key is the longest run of whole words at the start of `name`, or null.
const NodesByName::value_type* longest_prefix(const NodesByName& entries, std::string_view name) {
  for (size_t end = name.size(); end != std::string_view::npos && end > 0;
       end = name.rfind('_', end - 1)) {
    if (const auto entry = entries.find(name.substr(0, end)); entry != entries.end()) {
      return &*entry;
    }
  }
  return nullptr;
}

/// The 3 of "_tensor_3_cast_fp16". Nodes are numbered for each op, and the first has no number.
size_t ordinal_in(std::string_view suffix) {
  static const std::vector<std::string_view> overload_words =
      split("copy default dim dims input int list mode scalar self tensor vec", ' ');
  size_t ordinal = 0;
  for (const std::string_view word : split(suffix, '_')) {
    if (std::ranges::count(overload_words, word) == 0) {
      std::from_chars(word.data(), word.data() + word.size(), ordinal);
      break;
    }
  }
  return ordinal;
}

class Matcher {
 public:
  explicit Matcher(const torch::ExportedProgram& source);

  /// Takes the line of the node that reads the op's weights, or notes the node that it is named
  /// for.
  void see(const Function& function, Op& op);
  /// Gives lines to the ops noted.
  void settle_names();

 private:
  const torch::Node* reader_of(std::string_view constant) const;

  /// By op, without its namespace; and by the name of the weight that they read.
  NodesByName by_op_;
  NodesByName by_weight_;
  /// The files that have a node at each line, by what a model stores of it.
  std::map<std::pair<std::string, int>, std::set<std::string>> files_;
  /// For the nodes of each op, the MIL ops that are named for them, with their ordinals.
  std::map<const Nodes*, std::vector<std::pair<size_t, Op*>>> named_;
};

Matcher::Matcher(const torch::ExportedProgram& source) {
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    if (!source.inputs[i].attribute.empty()) {
      by_weight_[source.graph.inputs.at(i).text];
    }
  }
  for (const torch::Node& node : source.graph.nodes) {
    std::string op = node.op.substr(node.op.rfind(':') + 1);
    op.erase(op.find_last_not_of('_') + 1);  // In-place ops are converted as their plain forms.
    by_op_[op].push_back(&node);
    if (node.source) {
      files_[{coreml::shipped_name(*node.source), node.source->line}].insert(node.source->file);
    }
    for (const auto& [parameter, argument] : node.inputs) {
      const auto weight = by_weight_.find(argument.text);
      if (argument.kind == torch::Argument::Kind::Name && weight != by_weight_.end()) {
        weight->second.push_back(&node);
      }
    }
  }
}

const torch::Node* Matcher::reader_of(std::string_view constant) const {
  const auto* weight = longest_prefix(by_weight_, constant);
  return weight != nullptr && weight->second.size() == 1 ? weight->second[0] : nullptr;
}

void Matcher::see(const Function& function, Op& op) {
  const auto stored = op.source ? files_.find({op.source->file, op.source->line}) : files_.end();
  if (stored != files_.end() && stored->second.size() == 1) {
    op.source->file = *stored->second.begin();
  }
  std::string_view name = function.name_of(op);
  const torch::Node* reader = op.is_constant() ? reader_of(name) : nullptr;
  for_each_operand(
      op, [&](ValueId id) { reader = reader != nullptr ? reader : reader_of(function[id].name); });
  if (reader != nullptr && !op.source) {
    op.source = reader->source;
  }
  name.remove_prefix(name.starts_with("aten_") ? 5 : 0);
  const auto* nodes = op.is_constant() ? nullptr : longest_prefix(by_op_, name);
  if (nodes != nullptr) {
    named_[&nodes->second].emplace_back(ordinal_in(name.substr(nodes->first.size())), &op);
  }
}

void Matcher::settle_names() {
  for (const auto& [nodes, ops] : named_) {
    // Decomposing other ops adds nodes of this one, and then the numbers no longer correspond.
    if (std::ranges::max(ops).first + 1 != nodes->size()) {
      continue;
    }
    for (const auto& [ordinal, op] : ops) {
      if (!op->source) {
        op->source = (*nodes)[ordinal]->source;
      }
    }
  }
}

}  // namespace

torch::ExportedProgram read_source(const Path& path) {
  return with_context(path.string(), [&] {
    const Bytes file = map_file(path);
    require_fetched(file);
    const FileTree files = looks_like_zip(file) ? unwrap_folder(read_zip(file)) : FileTree();
    require(torch::is_archive(files), "it is not a .pt2 archive, as `torch.export.save` writes");
    return torch::read_archive(files);
  });
}

bool attach_source_lines(Model& model, const torch::ExportedProgram& source) {
  Matcher matcher(source);
  const std::vector<FunctionSite> sites = function_sites(model);
  for (const FunctionSite& site : sites) {
    Function& function = edit_function(model, site);
    for_each_op(function.body, [&](Op& op) { matcher.see(function, op); });
  }
  matcher.settle_names();
  bool has_line = false;
  for (const FunctionSite& site : sites) {
    for_each_op(function_at(model, site).body,
                [&](const Op& op) { has_line = has_line || op.source; });
  }
  return has_line;
}

bool drop_source_folders(Model& model) {
  bool has_any = false;
  for (const FunctionSite& site : function_sites(model)) {
    bool has_folders = false;
    for_each_op(function_at(model, site).body, [&](const Op& op) {
      has_folders =
          has_folders || (op.source && op.source->file != coreml::shipped_name(*op.source));
    });
    if (has_folders) {
      edit_function(model, site);
      has_any = true;
    }
  }
  return has_any;
}

}  // namespace aneroid
