#include <algorithm>
#include <map>

#include "formats/executorch/payload.h"
#include "formats/executorch/pte.h"
#include "formats/executorch/pte_tables.h"
#include "formats/limits.h"
#include "ir/host_checks.h"

namespace aneroid::executorch {
namespace {

class PteReader {
 public:
  explicit PteReader(const Bytes& file) : tables_(file), root_(tables_.root()) {}

  Model read() && {
    host_.version = root_.version();
    for (uint32_t i = 0; root_.segments() != nullptr && i < root_.segments()->size(); ++i) {
      tables_.known(root_.segments()->Get(i), schema::Segment::VT_SIZE, "segment table");
      tables_.segment(i);
    }
    host_.segment_alignment = tables_.segment_alignment();
    for (const schema::NamedSegment* named : items_of(root_.named_data())) {
      tables_.known(named, schema::NamedSegment::VT_SEGMENT, "named data");
      host_.named_data.emplace_back(tables_.text(named->key()), tables_.segment(named->segment()));
    }
    for (const schema::Method* method : items_of(root_.methods())) {
      const std::string where = fmt::format("method `{}`", tables_.text(method->name()));
      host_.methods.push_back(with_context(where, [&] { return read_method(method); }));
    }
    require(!host_.methods.empty(), "it has no methods");
    std::erase_if(host_.named_data, [&](const auto& named) {
      return !named.first.empty() &&
             std::ranges::count(host_.payloads, named.first, &Payload::shared_key) > 0;
    });
    host_.unknown_content = tables_.unknown_content();
    return {.format = "pte", .programs = std::move(programs_), .host = std::move(host_)};
  }

 private:
  Method read_method(const schema::Method* given) {
    const auto& table = tables_.known(given, schema::Method::VT_ARENA_DEVICES, "method table");
    Method method{.name = tables_.text(table.name()),
                  .inputs = tables_.numbers<int>(table.inputs()),
                  .outputs = tables_.numbers<int>(table.outputs()),
                  .arena_sizes = tables_.numbers<int64_t>(table.arena_sizes())};
    if (const schema::Containers* containers = table.containers()) {
      tables_.known(containers, schema::Containers::VT_OUTPUTS, "container types");
      method.containers = {tables_.text(containers->inputs()), tables_.text(containers->outputs())};
    }
    for (const schema::ArenaDevice* device : items_of(table.arena_devices())) {
      tables_.known(device, schema::ArenaDevice::VT_DEVICE_INDEX, "arena devices");
      method.arena_devices.push_back(
          {device->arena(), device->device_type(), device->device_index()});
    }
    for (const schema::Value* value : items_of(table.values())) {
      require(std::ssize(method.values) < kMaxValues, "it has more than {} values", kMaxValues);
      method.values.push_back(read_value(tables_.known(value, schema::Value::VT_HELD, "value")));
    }
    for (const schema::Delegate* delegate : items_of(table.delegates())) {
      const std::string where = fmt::format("delegate {}", method.delegates.size());
      method.delegates.push_back(
          with_context(where, [&] { return read_delegate(delegate, method.name); }));
    }
    for (const schema::Chain* chain : items_of(table.chains())) {
      read_chain(tables_.known(chain, schema::Chain::VT_TRACES, "chain"), table, method);
    }
    check_method(method);
    return method;
  }

  HostValue read_value(const schema::Value& value) {
    using Kind = HostValue::Kind;
    require(value.held() != nullptr || value.held_type() == schema::AnyValue::Null,
            "a value is empty");
    switch (value.held_type()) {
      case schema::AnyValue::Null:
        return {};
      case schema::AnyValue::Int:
        return {.kind = Kind::Int, .integer = value.held_as_Int()->value()};
      case schema::AnyValue::Bool:
        return {.kind = Kind::Bool, .integer = value.held_as_Bool()->value() ? 1 : 0};
      case schema::AnyValue::Double:
        return {.kind = Kind::Double, .reals = {value.held_as_Double()->value()}};
      case schema::AnyValue::Tensor:
        return {.kind = Kind::Tensor, .tensor = read_tensor(value.held_as_Tensor())};
      case schema::AnyValue::String:
        return {.kind = Kind::String, .text = tables_.text(value.held_as_String()->value())};
      case schema::AnyValue::IntList:
        return read_list(Kind::IntList, value.held_as_IntList());
      case schema::AnyValue::DoubleList:
        return {.kind = Kind::DoubleList,
                .reals = tables_.numbers<double>(value.held_as_DoubleList()->items())};
      case schema::AnyValue::BoolList:
        return read_list(Kind::BoolList, value.held_as_BoolList());
      case schema::AnyValue::TensorList:
        return read_list(Kind::TensorList, value.held_as_TensorList());
      case schema::AnyValue::OptionalTensorList:
        return read_list(Kind::OptionalTensorList, value.held_as_OptionalTensorList());
      default:
        tables_.note_unknown("a kind of value that is newer than Aneroid");
        return {};
    }
  }

  template <typename List>
  HostValue read_list(HostValue::Kind kind, const List* list) {
    return {.kind = kind,
            .items = tables_.numbers<int64_t>(tables_.known(list, List::VT_ITEMS, "list").items())};
  }

  HostTensor read_tensor(const schema::Tensor* given) {
    const auto& table = tables_.known(given, schema::Tensor::VT_EXTRA, "tensor table");
    require(table.dynamism() >= 0 && table.dynamism() <= 2,
            "a tensor has an unknown kind of shape");
    HostTensor tensor{.scalar_type = table.scalar_type(),
                      .shape = tables_.numbers<int64_t>(table.sizes()),
                      .dim_order = tables_.numbers<uint8_t>(table.dim_order()),
                      .dynamism = static_cast<HostTensor::Dynamism>(table.dynamism()),
                      .storage_offset = table.storage_offset(),
                      .layout = table.layout(),
                      .requires_grad = table.requires_grad()};
    check_layout(tensor);
    if (const schema::Place* place = table.place()) {
      tables_.known(place, schema::Place::VT_OFFSET_HIGH, "memory plan");
      tensor.place = {place->arena(), uint64_t{place->offset_high()} << 32 | place->offset_low()};
    }
    if (const schema::TensorExtra* extra = table.extra()) {
      tables_.known(extra, schema::TensorExtra::VT_DEVICE_INDEX, "tensor details");
      tensor.extra = {
          extra->name() == nullptr ? std::nullopt : std::optional(tables_.text(extra->name())),
          extra->location() != 0, extra->device_type(), extra->device_index()};
    }
    if (table.data_index() > 0 && !tensor.is_external()) {
      tensor.data = read_tensor_data(table, tensor.byte_size());
    }
    return tensor;
  }

  Bytes read_tensor_data(const schema::Tensor& tensor, uint64_t size) const {
    if (tensor.place() != nullptr) {
      const uint64_t table = tensor.extra() == nullptr ? 0 : tensor.extra()->initial_data_table();
      return tables_.data(*PteTables::entry(root_.initial_data(), table, "table of initial data"),
                          tensor.data_index(), size);
    }
    const schema::DataTable* constants = root_.constants();
    if (constants != nullptr && constants->offsets() != nullptr &&
        constants->offsets()->size() > 0) {
      return tables_.data(*constants, tensor.data_index(), size);
    }
    return tables_.blob(root_.inline_constants(), tensor.data_index()).slice(0, size);
  }

  Delegate read_delegate(const schema::Delegate* given, const std::string& method) {
    const auto& table = tables_.known(given, schema::Delegate::VT_COMPILE_SPECS, "delegate table");
    Delegate delegate{.backend = tables_.text(table.backend())};
    for (const schema::CompileSpec* spec : items_of(table.compile_specs())) {
      tables_.known(spec, schema::CompileSpec::VT_VALUE, "compile spec");
      const auto value = tables_.numbers<char>(spec->value());
      delegate.compile_specs.emplace_back(tables_.text(spec->key()),
                                          std::string(value.begin(), value.end()));
    }
    const auto& place = tables_.known(table.payload(), schema::PayloadPlace::VT_INDEX, "payload");
    Bytes data = place.in_segment() != 0 ? tables_.segment(place.index())
                                         : tables_.blob(root_.inline_payloads(), place.index());
    if (delegate.backend != kCoreMlBackend) {
      delegate.data = std::move(data);
      return delegate;
    }
    with_context("Core ML payload", [&] { attach_program(data, delegate); });
    host_.payloads[delegate.program].binding(method);
    if (programs_[delegate.program].is_ml_program()) {
      programs_[delegate.program].function(delegate.function);
    }
    return delegate;
  }

  void attach_program(const Bytes& data, Delegate& delegate) {
    const std::optional<PayloadReference> reference = read_reference(data);
    if (!reference) {
      delegate.program = program_in(data, "");
      return;
    }
    const auto named =
        std::ranges::find(host_.named_data, reference->key, &std::pair<std::string, Bytes>::first);
    require(named != host_.named_data.end() && !reference->key.empty(),
            "it refers to the shared model `{}`, which the file lacks", reference->key);
    delegate.program = program_in(named->second, reference->key);
    delegate.function = reference->function;
  }

  /// Delegates with the same bytes share one program, so that it is checked and rewritten once.
  int program_in(const Bytes& data, const std::string& key) {
    const auto [entry, is_new] = program_at_.try_emplace({data.data(), data.size(), key},
                                                         static_cast<int>(programs_.size()));
    if (is_new) {
      auto [payload, program] = read_payload(data);
      payload.shared_key = key;
      host_.payloads.push_back(std::move(payload));
      programs_.push_back(std::move(program));
    }
    return entry->second;
  }

  /// ExecuTorch runs chains one after another, so they are joined into one list.
  void read_chain(const schema::Chain& chain, const schema::Method& table, Method& method) {
    const auto first = static_cast<int64_t>(method.instructions.size());
    for (const schema::Step* step : items_of(chain.steps())) {
      Instruction instruction =
          read_step(tables_.known(step, schema::Step::VT_HELD, "instruction"), table);
      if (instruction.kind == Instruction::Kind::JumpIfFalse) {
        instruction.target = static_cast<int>(first + instruction.target);
      }
      const size_t index = method.instructions.size() - first;
      if (chain.traces() != nullptr && index < chain.traces()->size()) {
        for (const schema::Frame* frame : items_of(chain.traces()->Get(index)->frames())) {
          instruction.frames.push_back({tables_.text(frame->file()), frame->line(),
                                        tables_.text(frame->function()),
                                        tables_.text(frame->context())});
        }
      }
      method.instructions.push_back(std::move(instruction));
    }
  }

  Instruction read_step(const schema::Step& step, const schema::Method& method) {
    using Kind = Instruction::Kind;
    if (const schema::KernelCall* call = step.held_as_KernelCall()) {
      tables_.known(call, schema::KernelCall::VT_ARGUMENTS, "kernel call");
      const auto& kernel =
          tables_.known(PteTables::entry(method.kernels(), call->kernel(), "kernel"),
                        schema::Kernel::VT_OVERLOAD, "kernel table");
      return {Kind::Kernel, tables_.numbers<int>(call->arguments()), tables_.text(kernel.name()),
              tables_.text(kernel.overload())};
    }
    if (const schema::DelegateCall* call = step.held_as_DelegateCall()) {
      tables_.known(call, schema::DelegateCall::VT_ARGUMENTS, "delegate call");
      return {.kind = Kind::Delegate,
              .arguments = tables_.numbers<int>(call->arguments()),
              .target = call->delegate()};
    }
    if (const schema::Move* move = step.held_as_Move()) {
      return {Kind::Move, {move->from(), move->to()}};
    }
    if (const schema::JumpIfFalse* jump = step.held_as_JumpIfFalse()) {
      return {
          .kind = Kind::JumpIfFalse, .arguments = {jump->condition()}, .target = jump->target()};
    }
    const schema::Free* free = step.held_as_Free();
    require(free != nullptr, "it has a kind of instruction that Aneroid does not know");
    return {Kind::Free, {free->value()}};
  }

  PteTables tables_;
  const schema::File& root_;
  Host host_;
  std::vector<Program> programs_;
  std::map<std::tuple<const uint8_t*, size_t, std::string>, int> program_at_;
};

}  // namespace

bool looks_like_pte(const Bytes& file) {
  const auto is_digit = [&](size_t i) { return file.data()[i] >= '0' && file.data()[i] <= '9'; };
  return file.size() >= 8 && file.view().substr(4, 2) == "ET" && is_digit(6) && is_digit(7);
}

Model read_pte(const Bytes& file) {
  return PteReader(file).read();
}

}  // namespace aneroid::executorch
