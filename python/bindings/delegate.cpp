// Aneroid's side of the ExecuTorch backend, behind the C interface of delegate/abi.h.
#include "host/delegate.h"

#include <utility>
#include "aneroid/delegate/abi.h"
#include "bindings/bindings.h"
#include "formats/executorch/payload.h"
#include "ir/layout.h"

struct AneroidDelegate {
  aneroid::Program program;
  std::optional<aneroid::CoreMlDelegate> call;
};

namespace aneroid::python {
namespace {

/// Returns null, or the message of whatever `work` throws.
template <typename Work>
const char* guarded(Work work) noexcept {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

/// Delegates of one program take turns, so they share their threads.
std::shared_ptr<ThreadPool> shared_pool() {
  static const auto pool = std::make_shared<ThreadPool>(0);
  return pool;
}

const char* load(AneroidBytes given, const char* method, AneroidNamedData named_data,
                 AneroidDelegate** delegate) {
  return guarded([&] {
    const auto reference = executorch::read_reference(Bytes::borrow(given.data, given.size));
    if (reference) {
      given = named_data.find != nullptr
                  ? named_data.find(named_data.context, reference->key.c_str())
                  : AneroidBytes{};
      require(given.data != nullptr, "the file has no shared Core ML model `{}`", reference->key);
    }
    auto [payload, program] = executorch::read_payload(Bytes::borrow(given.data, given.size));
    auto loaded = std::make_unique<AneroidDelegate>(AneroidDelegate{std::move(program)});
    loaded->call.emplace(loaded->program, reference ? reference->function : "",
                         payload.binding(method), SessionOptions{.pool = shared_pool()});
    *delegate = loaded.release();
  });
}

Type type_of(const AneroidTensor& tensor) {
  const std::optional<DType> dtype = dtype_of_scalar_type(static_cast<int8_t>(tensor.scalar_type));
  require(dtype.has_value(), "the Core ML delegate refuses the scalar type {}", tensor.scalar_type);
  return {*dtype, Shape(tensor.sizes, tensor.sizes + tensor.rank)};
}

std::vector<int64_t> strides_of(const AneroidTensor& tensor) {
  return {tensor.strides, tensor.strides + tensor.rank};
}

void write_output(const CoreMlDelegate& call, const AneroidArguments& arguments, size_t argument,
                  size_t index, const Tensor& given) {
  const Type planned = type_of(arguments.tensors[argument]);
  const Tensor output = call.converted(index, given, planned);
  const std::vector<int32_t> sizes(output.shape().begin(), output.shape().end());
  const bool fits = arguments.resize(arguments.context, argument, sizes.data(), output.rank()) != 0;
  const AneroidTensor& target = arguments.tensors[argument];
  if (!fits || std::cmp_greater(output.byte_size(), target.capacity)) {
    call.refuse(index, output.shape(), planned.shape);
  }
  scatter_strided(output, strides_of(target), target.data);
}

const char* execute(AneroidDelegate* delegate, const AneroidArguments* arguments) {
  return guarded([&] {
    CoreMlDelegate& call = delegate->call.value();
    const size_t count = call.count_inputs(arguments->count);
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < arguments->count; ++i) {
      const AneroidTensor& tensor = arguments->tensors[i];
      const Type type = type_of(tensor);
      call.check_dtype(i, type.dtype);
      if (i < count) {
        inputs.push_back(gather_strided(type.dtype, type.shape, strides_of(tensor),
                                        Bytes::borrow(tensor.data, tensor.capacity)));
      }
    }
    const std::vector<Tensor> outputs = call.execute(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      write_output(call, *arguments, count + i, i, outputs[i]);
    }
  });
}

void destroy(AneroidDelegate* delegate) {
  delete delegate;
}

}  // namespace

void bind_delegate(nb::module_& module) {
  static const AneroidDelegateApi api{ANEROID_DELEGATE_ABI_VERSION, load, execute, destroy};
  module.def("delegate_api", [] { return reinterpret_cast<uintptr_t>(&api); });
}

}  // namespace aneroid::python
