// ExecuTorch's `CoreMLBackend` on Aneroid's runtime. It only translates: every decision about the
// model is made behind abi.h. aneroid.executorch.enable() compiles this file, as C++17.

#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/platform/platform.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "abi.h"

namespace {

namespace et = executorch::runtime;
using executorch::aten::Tensor;

constexpr const char* kBackendName = "CoreMLBackend";

/// Writes to ExecuTorch's log, which its Python bindings send to stderr. ET_LOG would cut the
/// message at 256 characters, before the remedy.
void log_error(const std::string& method_name, const std::string& cause) {
  const std::string message = "method '" + method_name + "': " + cause;
  et::pal_emit_log_message(et::pal_current_ticks(), et_pal_log_level_t::kError, "aneroid", "", 0,
                           message.c_str(), message.size());
}

/// A loaded delegate call, and the buffers that the runtime borrows for it.
struct Handle {
  AneroidDelegate* delegate = nullptr;
  std::string method_name;
  const et::NamedDataMap* named_data = nullptr;
  std::vector<et::FreeableBuffer> borrowed;
  /// The arguments of the current call. Kept here so that only the first call allocates.
  et::Span<et::EValue*> arguments;
  std::vector<AneroidTensor> views;
};

AneroidTensor view_of(const Tensor& tensor) {
  void* data = tensor.mutable_data_ptr();
  return {data,
          data == nullptr ? 0 : tensor.nbytes(),
          static_cast<int32_t>(tensor.scalar_type()),
          static_cast<int32_t>(tensor.dim()),
          tensor.sizes().data(),
          tensor.dim_order().data(),
          tensor.strides().data()};
}

AneroidBytes find_named_data(void* context, const char* key) {
  Handle& handle = *static_cast<Handle*>(context);
  if (handle.named_data == nullptr) {
    return {};
  }
  et::Result<et::FreeableBuffer> found = handle.named_data->get_data(key);
  if (!found.ok()) {
    return {};
  }
  const et::FreeableBuffer& buffer = handle.borrowed.emplace_back(std::move(found.get()));
  return {buffer.data(), buffer.size()};
}

int resize_argument(void* context, size_t index, const int32_t* sizes, int32_t rank) {
  Handle& handle = *static_cast<Handle*>(context);
  if (index >= handle.views.size() || rank != handle.views[index].rank) {
    return 0;
  }
  const Tensor& tensor = handle.arguments[index]->toTensor();
  const et::ArrayRef<int32_t> shape(sizes, static_cast<size_t>(rank));
  if (et::resize_tensor(tensor, shape) != et::Error::Ok) {
    return 0;
  }
  handle.views[index] = view_of(tensor);
  return 1;
}

class CoreMLBackend final : public et::BackendInterface {
 public:
  explicit CoreMLBackend(const AneroidDelegateApi& api) : api_(api) {}

  bool is_available() const override { return true; }

  // The compile specs only choose among Apple's compute units, so they are not passed on.
  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context, et::FreeableBuffer* payload,
                                       et::ArrayRef<et::CompileSpec> /*specs*/) const override {
    auto handle = std::make_unique<Handle>();
    const char* method_name = context.get_method_name();
    handle->method_name = method_name == nullptr ? "" : method_name;
    handle->named_data = context.get_named_data_map();
    // ExecuTorch keeps a payload that the backend does not free until after `destroy`.
    const char* error = api_.load({payload->data(), payload->size()}, handle->method_name.c_str(),
                                  {handle.get(), find_named_data}, &handle->delegate);
    if (error != nullptr) {
      log_error(handle->method_name, error);
      return et::Error::InvalidProgram;
    }
    return handle.release();
  }

  et::Error execute(et::BackendExecutionContext& /*context*/, et::DelegateHandle* opaque,
                    et::Span<et::EValue*> arguments) const override {
    Handle& handle = *static_cast<Handle*>(opaque);
    handle.arguments = arguments;
    handle.views.clear();
    for (const et::EValue* argument : arguments) {
      if (!argument->isTensor()) {
        log_error(handle.method_name, "delegate argument " + std::to_string(handle.views.size()) +
                                          " is not a tensor, and Core ML takes only tensors");
        return et::Error::InvalidArgument;
      }
      handle.views.push_back(view_of(argument->toTensor()));
    }
    const AneroidArguments call{handle.views.data(), handle.views.size(), &handle, resize_argument};
    if (const char* error = api_.execute(handle.delegate, &call)) {
      log_error(handle.method_name, error);
      return et::Error::InvalidArgument;
    }
    return et::Error::Ok;
  }

  void destroy(et::DelegateHandle* opaque) const override {
    const std::unique_ptr<Handle> handle(static_cast<Handle*>(opaque));
    if (handle != nullptr) {
      api_.destroy(handle->delegate);
    }
  }

 private:
  AneroidDelegateApi api_;
};

}  // namespace

/// Registers the backend with ExecuTorch. Returns null on success, and otherwise the reason.
extern "C" __attribute__((visibility("default"))) const char* aneroid_register_backend(
    const AneroidDelegateApi* api) {
  if (api == nullptr || api->version != ANEROID_DELEGATE_ABI_VERSION) {
    return "the runtime and the delegate come from different versions of Aneroid; reinstall it";
  }
  if (et::get_backend_class(kBackendName) != nullptr) {
    return "another library has already registered that name";
  }
  // Never freed: Python may destroy a method after static destructors have run.
  static auto* const backend = new CoreMLBackend(*api);
  if (et::register_backend({kBackendName, backend}) != et::Error::Ok) {
    return "ExecuTorch's table of backends is full";
  }
  return nullptr;
}
