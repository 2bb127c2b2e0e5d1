#include "compiler/stepping.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace aneroid::compiler {
namespace {

constexpr int64_t kPaddingToken = -1;
constexpr int64_t kUnusedLogit = -30000;

class StepHost {
 public:
  explicit StepHost(MethodEditor& editor) : editor_(editor), method_(editor.method()) {}

  void pad_tokens() {
    const int padded = method_.inputs.at(0);
    const HostTensor whole = editor_.tensor(padded);
    const int given = editor_.add_tensor(whole.type(), HostTensor::Dynamism::Bounded);
    method_.values[given].tensor.extra = HostTensor::Extra{"tokens"};
    method_.inputs[0] = given;
    count_ = editor_.add_int(0);
    const int missing = editor_.add_int(0);
    method_.instructions.insert(
        method_.instructions.begin(),
        {editor_.size(given, 1, *count_),
         MethodEditor::subtract(editor_.add_int(whole.shape.at(1)), *count_, missing),
         editor_.pad_end(given, missing, kPaddingToken, padded)});
  }

  void keep(const Stepping::Cache& cache) {
    const int buffer = method_.inputs.at(cache.input);
    const int rows = method_.outputs.at(cache.rows);
    const int slots = method_.outputs.at(cache.slots);
    HostTensor& tensor = method_.values[buffer].tensor;
    // A masked slot still meets a weight of 0, so it must not start as NaN. Caches of one size
    // share their zeros in the file.
    tensor.data =
        zeros_.try_emplace(tensor.byte_size(), Tensor::zeros(tensor.dtype(), tensor.shape).bytes())
            .first->second;
    const int64_t axis = std::ssize(tensor.shape) - 2;
    const int real_slots = without_padding(slots, 0);
    const int real_rows = without_padding(rows, axis);
    method_.instructions.push_back(editor_.put_rows(buffer, axis, real_slots, real_rows));
    hidden_.insert({buffer, rows, slots});
  }

  void widen_logits(int64_t extra) {
    Type type = editor_.tensor(method_.outputs.at(0)).type();
    type.shape.back() += extra;
    const int wide = editor_.add_tensor(type);
    method_.instructions.push_back(
        editor_.pad_end(method_.outputs[0], editor_.add_int(extra), kUnusedLogit, wide));
    method_.outputs[0] = wide;
  }

  void hide_caches() {
    const auto is_hidden = [&](int index) { return hidden_.contains(index); };
    std::erase_if(method_.inputs, is_hidden);
    std::erase_if(method_.outputs, is_hidden);
    method_.containers.reset();
  }

 private:
  int without_padding(int index, int64_t axis) {
    if (!count_) {
      return index;
    }
    const auto [entry, is_new] = unpadded_.try_emplace(index);
    if (is_new) {
      entry->second =
          editor_.add_tensor(editor_.tensor(index).type(), HostTensor::Dynamism::Bounded);
      method_.instructions.push_back(editor_.take_first(index, axis, *count_, entry->second));
    }
    return entry->second;
  }

  MethodEditor& editor_;
  Method& method_;
  /// The value that holds how many tokens were given, if that varies.
  std::optional<int> count_;
  std::map<int, int> unpadded_;
  std::map<int64_t, Bytes> zeros_;
  std::set<int> hidden_;
};

}  // namespace

void add_stepping(MethodEditor& editor, const Stepping& stepping) {
  StepHost host(editor);
  if (stepping.pads_tokens) {
    host.pad_tokens();
  }
  if (stepping.extra_logits > 0) {
    host.widen_logits(stepping.extra_logits);
  }
  if (!stepping.caches.empty()) {
    std::ranges::for_each(stepping.caches, [&](const Stepping::Cache& cache) { host.keep(cache); });
    host.hide_caches();
  }
}

void add_constant_method(Host& host, const std::string& name, const ConstantMethod& results) {
  Method& method = host.methods.emplace_back(Method{.name = name, .arena_sizes = {0}});
  using Kind = HostValue::Kind;
  if (const bool* flag = std::get_if<bool>(&results)) {
    method.values.push_back({.kind = Kind::Bool, .integer = *flag ? 1 : 0});
  } else if (const auto* numbers = std::get_if<std::vector<int64_t>>(&results)) {
    for (const int64_t number : *numbers) {
      method.values.push_back({.kind = Kind::Int, .integer = number});
    }
  } else {
    for (const std::string& text : std::get<std::vector<std::string>>(results)) {
      method.values.push_back({.kind = Kind::String, .text = text});
    }
  }
  method.outputs.resize(method.values.size());
  std::iota(method.outputs.begin(), method.outputs.end(), 0);
}

}  // namespace aneroid::compiler
