// The boundary between ExecuTorch and Aneroid's runtime.
//
// ExecuTorch's backend interface is C++ and changes between releases, so backend.cpp is compiled
// on the user's machine against the installed one. The runtime is compiled ahead of time, perhaps
// by another compiler. Only the plain C types below pass between the two, and no exception does.

#pragma once

// NOLINTBEGIN(modernize-deprecated-headers, modernize-use-using): this header is also C.
#include <stddef.h>
#include <stdint.h>

/// Raised with every change to a layout or a meaning in this file.
#define ANEROID_DELEGATE_ABI_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/// One loaded delegate call, with its Core ML state. The runtime defines it.
typedef struct AneroidDelegate AneroidDelegate;

/// Borrowed bytes, at any alignment.
typedef struct AneroidBytes {
  const void* data;
  size_t size;
} AneroidBytes;

/// The named data of a .pte, where a payload that starts with "CMJR" keeps its model.
typedef struct AneroidNamedData {
  void* context;
  /// Returns the bytes under `key`, valid until `destroy` returns; `data` is null if it has none.
  AneroidBytes (*find)(void* context, const char* key);
} AneroidNamedData;

/// A view of one ExecuTorch tensor. Each of the three arrays has `rank` entries.
typedef struct AneroidTensor {
  void* data;
  /// The bytes that may be read or written at `data`.
  size_t capacity;
  /// ExecuTorch's ScalarType, numbered as in a .pte.
  int32_t scalar_type;
  int32_t rank;
  const int32_t* sizes;
  /// The axes from outermost to innermost in memory.
  const uint8_t* dim_order;
  /// In elements.
  const int32_t* strides;
} AneroidTensor;

/// The arguments of one delegate call: inputs, then outputs. Only the model knows where they part.
typedef struct AneroidArguments {
  const AneroidTensor* tensors;
  size_t count;
  void* context;
  /// Gives `tensors[index]` a new shape and updates that view, `capacity` included. ExecuTorch
  /// does not reveal how much room it planned for a dynamic shape, so resize before writing.
  /// Returns 0 and changes nothing if the rank differs, the shape is static and differs, or the
  /// room is too small; otherwise 1.
  int (*resize)(void* context, size_t index, const int32_t* sizes, int32_t rank);
} AneroidArguments;

/// What the runtime implements. `load` and `execute` return null on success and otherwise a message
/// for the user, which stays valid until the same thread's next call.
typedef struct AneroidDelegateApi {
  /// ANEROID_DELEGATE_ABI_VERSION as the runtime saw it. First in every version.
  uint32_t version;
  /// Loads the Core ML `payload` for the ExecuTorch method `method_name`. The payload stays valid
  /// until `destroy` returns; `named_data.find` may be called only during this call.
  const char* (*load)(AneroidBytes payload, const char* method_name, AneroidNamedData named_data,
                      AneroidDelegate** delegate);
  /// Checks and converts the arguments, runs one step and writes the outputs.
  const char* (*execute)(AneroidDelegate* delegate, const AneroidArguments* arguments);
  /// Frees what a successful `load` made.
  void (*destroy)(AneroidDelegate* delegate);
} AneroidDelegateApi;

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-deprecated-headers, modernize-use-using)
