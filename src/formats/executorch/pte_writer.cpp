#include <algorithm>
#include <map>

#include "formats/executorch/payload.h"
#include "formats/executorch/program_generated.h"
#include "formats/executorch/pte.h"
#include "ir/host_checks.h"
#include "support/error.h"

namespace aneroid::executorch {
namespace {

using flatbuffers::Offset;
using BytesKey = std::pair<const uint8_t*, size_t>;

constexpr uint32_t kHeaderSize = 32;
constexpr uint64_t kTensorAlignment = 64;

/// Tensors' data gathered in one segment. Tensors that shared their data still do.
struct DataTable {
  Content content;
  /// Entry 0 is a placeholder.
  std::vector<uint64_t> offsets = {0};
  std::map<BytesKey, uint32_t> indices;

  uint32_t add(const Bytes& data) {
    const auto [entry, is_new] = indices.try_emplace({data.data(), data.size()}, offsets.size());
    if (is_new) {
      content.pad_to(kTensorAlignment);
      offsets.push_back(content.size());
      content.append(data);
    }
    return entry->second;
  }
};

class PteWriter {
 public:
  PteWriter(const Model& model, const Host& host) : model_(model), host_(host) {}

  Content write() && {
    segments_.resize(1);  // The constants come first, as ExecuTorch writes them.
    std::vector<Offset<schema::NamedSegment>> named = write_payloads();
    const auto methods =
        table_vector(host_.methods, [&](const Method& m) { return write_method(m); });
    for (const auto& [key, data] : host_.named_data) {
      named.push_back(schema::CreateNamedSegmentDirect(out_, key.c_str(), shared_segment(data)));
    }
    segments_[0] = constants_.content;
    std::vector<Offset<schema::DataTable>> initial;
    if (initial_.offsets.size() > 1) {
      initial.push_back(
          schema::CreateDataTableDirect(out_, add_segment(initial_.content), &initial_.offsets));
    }

    Content data;
    const auto segments = table_vector(segments_, [&](const Content& segment) {
      data.pad_to(host_.segment_alignment);
      const uint64_t offset = data.size();
      data.append(segment);
      return schema::CreateSegment(out_, offset, segment.size());
    });
    const auto no_blobs = out_.CreateVector(std::vector<Offset<schema::Blob>>());
    const auto constants = schema::CreateDataTableDirect(out_, 0, &constants_.offsets);
    const auto initial_data = initial.empty() ? 0 : out_.CreateVector(initial);
    const auto named_data = out_.CreateVector(named);
    schema::FinishFileBuffer(
        out_, schema::CreateFile(out_, host_.version, methods, no_blobs, no_blobs, segments,
                                 constants, initial_data, named_data));
    return assemble(data);
  }

 private:
  template <typename Item, typename Write>
  Offset<flatbuffers::Vector<std::invoke_result_t<Write, const Item&>>> table_vector(
      const std::vector<Item>& items, Write write) {
    std::vector<std::invoke_result_t<Write, const Item&>> tables;
    tables.reserve(items.size());
    for (const Item& item : items) {
      tables.push_back(write(item));
    }
    return out_.CreateVector(tables);
  }

  template <typename To, typename Numbers>
  Offset<flatbuffers::Vector<To>> numbers(const Numbers& values) {
    return out_.CreateVector(std::vector<To>(values.begin(), values.end()));
  }

  uint32_t add_segment(Content content) {
    segments_.push_back(std::move(content));
    return segments_.size() - 1;
  }

  uint32_t shared_segment(const Bytes& data) {
    const auto [entry, is_new] =
        segment_at_.try_emplace({data.data(), data.size()}, segments_.size());
    return is_new ? add_segment(Content(data)) : entry->second;
  }

  std::vector<Offset<schema::NamedSegment>> write_payloads() {
    std::vector<Offset<schema::NamedSegment>> named;
    for (size_t i = 0; i < model_.programs.size(); ++i) {
      WrittenPayload written = write_payload(host_.payloads.at(i), model_.programs[i]);
      const uint32_t segment = add_segment(std::move(written.content));
      if (!written.shared_key.empty()) {
        named.push_back(
            schema::CreateNamedSegmentDirect(out_, written.shared_key.c_str(), segment));
      }
      payloads_.emplace_back(segment, written.shared_key);
    }
    return named;
  }

  /// Splices ExecuTorch's header in after the identifier. Only the root offset has to move.
  Content assemble(const Content& data) const {
    const Bytes tables = Bytes::borrow(out_.GetBufferPointer(), out_.GetSize());
    if (data.size() == 0) {
      return Content(std::string(tables.view()));
    }
    const uint64_t size = tables.size() + kHeaderSize;
    std::string head;
    append_raw<uint32_t>(head, tables.read<uint32_t>(0) + kHeaderSize);
    head += "ET12eh00";
    append_raw(head, kHeaderSize);
    append_raw(head, size);
    append_raw(head, align_up(size, host_.segment_alignment));
    append_raw(head, data.size());
    head += tables.view().substr(8);
    Content file(std::move(head));
    file.pad_to(host_.segment_alignment);
    file.append(data);
    return file;
  }

  Offset<schema::Method> write_method(const Method& method) {
    check_method(method);
    kernels_.clear();
    const auto name = out_.CreateString(method.name);
    const auto containers =
        method.containers ? schema::CreateContainersDirect(out_, method.containers->first.c_str(),
                                                           method.containers->second.c_str())
                          : 0;
    const auto values =
        table_vector(method.values, [&](const HostValue& v) { return write_value(v); });
    const auto inputs = numbers<int>(method.inputs);
    const auto outputs = numbers<int>(method.outputs);
    const auto steps =
        table_vector(method.instructions, [&](const Instruction& i) { return write_step(i); });
    const auto traces = write_traces(method);
    const auto chains =
        out_.CreateVector(std::vector{schema::CreateChain(out_, inputs, outputs, steps, traces)});
    const auto kernels = table_vector(kernels_, [&](const auto& kernel) {
      return schema::CreateKernelDirect(out_, kernel.first.c_str(), kernel.second.c_str());
    });
    const auto delegates =
        table_vector(method.delegates, [&](const Delegate& d) { return write_delegate(d); });
    const auto arenas = numbers<int64_t>(method.arena_sizes);
    const auto write_device = [&](const Method::ArenaDevice& device) {
      return schema::CreateArenaDevice(out_, device.arena, device.device_type, device.device_index);
    };
    const auto devices =
        method.arena_devices.empty() ? 0 : table_vector(method.arena_devices, write_device);
    return schema::CreateMethod(out_, name, containers, values, inputs, outputs, chains, kernels,
                                delegates, arenas, devices);
  }

  Offset<flatbuffers::Vector<Offset<schema::Trace>>> write_traces(const Method& method) {
    if (std::ranges::all_of(method.instructions,
                            [](const Instruction& i) { return i.frames.empty(); })) {
      return 0;
    }
    return table_vector(method.instructions, [&](const Instruction& instruction) {
      return schema::CreateTrace(
          out_, table_vector(instruction.frames, [&](const StackFrame& frame) {
            return schema::CreateFrameDirect(out_, frame.file.c_str(), frame.line,
                                             frame.function.c_str(), frame.context.c_str());
          }));
    });
  }

  template <typename Held>
  Offset<schema::Value> value(Offset<Held> held) {
    return schema::CreateValue(out_, schema::AnyValueTraits<Held>::enum_value, held.Union());
  }

  Offset<schema::Value> write_value(const HostValue& given) {
    switch (given.kind) {
      case HostValue::Kind::Int:
        return value(schema::CreateInt(out_, given.integer));
      case HostValue::Kind::Bool:
        return value(schema::CreateBool(out_, given.integer != 0));
      case HostValue::Kind::Double:
        return value(write_double(given.reals.at(0)));
      case HostValue::Kind::Tensor:
        return value(write_tensor(given.tensor));
      case HostValue::Kind::String:
        return value(schema::CreateString(out_, out_.CreateString(given.text)));
      case HostValue::Kind::IntList:
        return value(schema::CreateIntList(out_, numbers<int64_t>(given.items)));
      case HostValue::Kind::DoubleList:
        return value(schema::CreateDoubleList(out_, numbers<double>(given.reals)));
      case HostValue::Kind::BoolList:
        return value(schema::CreateBoolList(out_, numbers<uint8_t>(given.items)));
      case HostValue::Kind::TensorList:
        return value(schema::CreateTensorList(out_, numbers<int>(given.items)));
      case HostValue::Kind::OptionalTensorList:
        return value(schema::CreateOptionalTensorList(out_, numbers<int>(given.items)));
      default:
        return value(schema::CreateNull(out_));
    }
  }

  Offset<schema::Double> write_double(double number) {
    // -0.0 equals the default, and would be left out.
    out_.ForceDefaults(true);
    const auto table = schema::CreateDouble(out_, number);
    out_.ForceDefaults(false);
    return table;
  }

  Offset<schema::Tensor> write_tensor(const HostTensor& tensor) {
    require(std::ranges::all_of(tensor.shape, [](int64_t size) { return size <= INT32_MAX; }),
            "ExecuTorch's sizes are 32-bit, and a tensor is larger");
    const auto sizes = numbers<int>(tensor.shape);
    const auto dim_order = numbers<uint8_t>(tensor.dim_order);
    const auto& [place, extra] = std::tie(tensor.place, tensor.extra);
    const auto planned =
        place ? schema::CreatePlace(out_, place->arena, static_cast<uint32_t>(place->offset),
                                    place->offset >> 32)
              : 0;
    const auto details =
        extra ? schema::CreateTensorExtraDirect(
                    out_, 0, extra->name ? extra->name->c_str() : nullptr,
                    extra->is_external ? 1 : 0, extra->device_type, extra->device_index)
              : 0;
    const uint32_t data = tensor.data && !tensor.is_external()
                              ? (place ? initial_ : constants_).add(*tensor.data)
                              : 0;
    return schema::CreateTensor(out_, tensor.scalar_type, tensor.storage_offset, sizes, dim_order,
                                tensor.requires_grad, data, planned, tensor.layout,
                                static_cast<int8_t>(tensor.dynamism), details);
  }

  template <typename Held>
  Offset<schema::Step> step(Offset<Held> held) {
    return schema::CreateStep(out_, schema::AnyStepTraits<Held>::enum_value, held.Union());
  }

  Offset<schema::Step> write_step(const Instruction& instruction) {
    const std::vector<int>& arguments = instruction.arguments;
    switch (instruction.kind) {
      case Instruction::Kind::Kernel:
        return step(schema::CreateKernelCallDirect(out_, kernel_index(instruction), &arguments));
      case Instruction::Kind::Delegate:
        return step(schema::CreateDelegateCallDirect(out_, instruction.target, &arguments));
      case Instruction::Kind::Move:
        return step(schema::CreateMove(out_, arguments.at(0), arguments.at(1)));
      case Instruction::Kind::JumpIfFalse:
        return step(schema::CreateJumpIfFalse(out_, arguments.at(0), instruction.target));
      default:
        return step(schema::CreateFree(out_, arguments.at(0)));
    }
  }

  int kernel_index(const Instruction& call) {
    const std::pair kernel(call.kernel, call.overload);
    const auto index = std::ranges::find(kernels_, kernel) - kernels_.begin();
    if (index == std::ssize(kernels_)) {
      kernels_.push_back(kernel);
    }
    return static_cast<int>(index);
  }

  uint32_t payload_segment(const Delegate& delegate) {
    if (!delegate.is_core_ml()) {
      return shared_segment(delegate.data);
    }
    const auto& [segment, key] = payloads_.at(delegate.program);
    return key.empty() ? segment : add_segment(write_reference({key, delegate.function}));
  }

  Offset<schema::Delegate> write_delegate(const Delegate& delegate) {
    const auto backend = out_.CreateString(delegate.backend);
    const auto place = schema::CreatePayloadPlace(out_, 1, payload_segment(delegate));
    const auto specs = table_vector(delegate.compile_specs, [&](const auto& spec) {
      const auto key = out_.CreateString(spec.first);
      return schema::CreateCompileSpec(out_, key, numbers<uint8_t>(spec.second));
    });
    return schema::CreateDelegate(out_, backend, place, specs);
  }

  const Model& model_;
  const Host& host_;
  flatbuffers::FlatBufferBuilder out_;
  DataTable constants_;
  DataTable initial_;
  std::vector<Content> segments_;
  std::map<BytesKey, uint32_t> segment_at_;
  /// By program: its segment, and its key if it is shared.
  std::vector<std::pair<uint32_t, std::string>> payloads_;
  /// Of the method being written.
  std::vector<std::pair<std::string, std::string>> kernels_;
};

}  // namespace

Content write_pte(const Model& model) {
  if (!model.host) {
    fail("only a model with ExecuTorch methods can be written as a .pte");
  }
  require(model.host->unknown_content.empty(), "it cannot be rewritten, because it holds {}",
          model.host->unknown_content);
  return PteWriter(model, *model.host).write();
}

}  // namespace aneroid::executorch
