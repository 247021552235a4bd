// Tilewright for C99, and for any language that can call it. Link with `tilewright_c`.
//
// - A function that can fail returns NULL, or else an error that the caller releases. It writes its
//   results only if it succeeds.
// - Handles are released in any order. Releasing NULL does nothing. Threads may share a handle.
// - Text is UTF-8. Text and `_info` structs belong to the handle that gave them. Later releases may
//   add fields to the end of a struct.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define TW_API __attribute__((visibility("default")))
#elif defined(TW_BUILDING)
#define TW_API __declspec(dllexport)
#else
#define TW_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(readability-identifier-naming, performance-enum-size)

typedef struct tw_error tw_error;
typedef struct tw_device tw_device;
typedef struct tw_tensor tw_tensor;
typedef struct tw_model tw_model;

/// Such as "0.1.0".
TW_API const char* tw_version(void);

// Errors

/// The codes of tilewright::ErrorCode.
enum {
  TW_INVALID_ARGUMENT = 1,  ///< A value, a shape or a type breaks a rule.
  TW_INVALID_MODEL = 2,     ///< The model is damaged, malformed, or past a limit.
  TW_UNSUPPORTED = 3,       ///< It is valid, but this library or this device cannot do it.
  TW_FILE = 4,              ///< A file cannot be opened or read.
  TW_OUT_OF_MEMORY = 5,     ///< On the host or a device. Free something, and call again.
  TW_DEVICE_LOST = 6,       ///< All later work on the device fails too.
  TW_NO_SUCH_DEVICE = 7,    ///< It is unknown, or cannot be opened on this machine.
  TW_CANCELLED = 8,         ///< The caller stopped the run.
  TW_INTERNAL = 9           ///< A fault of the library, a driver or its compiler.
};

/// For NULL, 0 and an empty message.
TW_API int32_t tw_error_code(const tw_error* error);
TW_API const char* tw_error_message(const tw_error* error);
TW_API void tw_error_release(tw_error* error);

// Devices

typedef struct tw_device_info {
  const char* id;    ///< What opens it: "cpu", "webgpu:0", "cuda:1".
  const char* kind;  ///< "cpu", "webgpu", "cuda" or "hip".
  const char* name;  ///< The product name.
  int32_t software;  ///< 1 for a GPU emulated on the CPU, which "auto" never takes.
} tw_device_info;

/// Start from zeros, which are the defaults.
typedef struct tw_device_options {
  size_t size;      ///< sizeof(tw_device_options), which tells its version.
  void* stream;     ///< For CUDA and HIP, the caller's stream, on which all work is then queued.
  int32_t threads;  ///< Of the CPU device. 0 means one for each core that the process may use.
} tw_device_options;

/// One of the devices that can be opened, or NULL past the last. It lasts as long as the process.
TW_API tw_error* tw_device_at(size_t index, const tw_device_info** info);

/// `name` is "auto", "cpu", or a GPU kind with an optional index. `options` may be NULL.
TW_API tw_error* tw_device_open(const char* name, const tw_device_options* options,
                                tw_device** device);
TW_API const tw_device_info* tw_device_describe(const tw_device* device);
/// Waits for all the work given to it so far.
TW_API tw_error* tw_device_synchronize(const tw_device* device);
TW_API void tw_device_release(tw_device* device);

// Tensors

/// Element types, with the numbers that ONNX gives them.
enum {
  TW_FLOAT32 = 1,
  TW_UINT8 = 2,
  TW_INT8 = 3,
  TW_UINT16 = 4,
  TW_INT16 = 5,
  TW_INT32 = 6,
  TW_INT64 = 7,
  TW_BOOL = 9,
  TW_FLOAT16 = 10,
  TW_FLOAT64 = 11,
  TW_UINT32 = 12,
  TW_UINT64 = 13,
  TW_BFLOAT16 = 16
};

typedef struct tw_tensor_info {
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  size_t bytes;  ///< Of its elements, as tw_tensor_read gives them.
  const tw_device_info* device;
} tw_tensor_info;

/// A copy of row-major host memory. If `data` is NULL and `bytes` is 0, its elements are
/// unspecified.
TW_API tw_error* tw_tensor_create(const tw_device* device, int32_t dtype, const int64_t* shape,
                                  size_t rank, const void* data, size_t bytes, tw_tensor** tensor);

/// Uses the caller's memory with no copy: a host pointer for the CPU, or a device pointer for CUDA
/// and HIP. `strides` count elements, and NULL means row-major. If this succeeds and `release` is
/// not NULL, it is called with `context`, on any thread, once nothing needs the memory.
TW_API tw_error* tw_tensor_wrap(const tw_device* device, int32_t dtype, const int64_t* shape,
                                const int64_t* strides, size_t rank, void* data,
                                void (*release)(void* context), void* context, tw_tensor** tensor);

/// Of DLPack 1, which dlpack.h defines. Neither call copies, so neither serves WebGPU.
struct DLManagedTensorVersioned;
/// The memory must be on `device`. If this succeeds, the tensor owns `managed`.
TW_API tw_error* tw_tensor_from_dlpack(const tw_device* device,
                                       struct DLManagedTensorVersioned* managed,
                                       tw_tensor** tensor);
/// Waits for the tensor's device. The caller must call the result's deleter.
TW_API tw_error* tw_tensor_to_dlpack(const tw_tensor* tensor,
                                     struct DLManagedTensorVersioned** managed);

TW_API const tw_tensor_info* tw_tensor_describe(const tw_tensor* tensor);
/// The same elements if they are on `device` already, else a row-major copy there.
TW_API tw_error* tw_tensor_to(const tw_tensor* tensor, const tw_device* device, tw_tensor** moved);
/// Waits for the elements, and copies them out in row-major order. `bytes` must be their size.
TW_API tw_error* tw_tensor_read(const tw_tensor* tensor, void* data, size_t bytes);
TW_API void tw_tensor_release(tw_tensor* tensor);

// Models

/// What a model declares about an input or an output.
typedef struct tw_value_info {
  const char* name;
  int32_t dtype;
  int32_t has_default;            ///< 1 for an input that a run may leave out.
  int64_t rank;                   ///< -1 if it is open.
  const int64_t* shape;           ///< -1 for a size that each run chooses.
  const char* const* size_names;  ///< Of such sizes. Otherwise empty.
} tw_value_info;

TW_API tw_error* tw_model_load(const tw_device* device, const char* path, tw_model** model);
/// The bytes are not needed afterwards.
TW_API tw_error* tw_model_load_bytes(const tw_device* device, const void* data, size_t bytes,
                                     tw_model** model);

/// NULL past the last. The inputs with a default come after the others.
TW_API const tw_value_info* tw_model_input(const tw_model* model, size_t index);
TW_API const tw_value_info* tw_model_output(const tw_model* model, size_t index);
/// An entry of the file's metadata_props, or NULL if it has none with this key.
TW_API const char* tw_model_property(const tw_model* model, const char* key);

/// The shapes that one input may take: `rank` sizes in each list.
typedef struct tw_shape_range {
  const char* name;
  size_t rank;
  const int64_t *smallest, *largest;
} tw_shape_range;

/// Uploads the weights, and plans and compiles for inputs in these ranges, so that the runs to come
/// wait for neither. An input that has none takes its declared shape.
TW_API tw_error* tw_model_prepare(const tw_model* model, const tw_shape_range* ranges,
                                  size_t count);

/// Computes the named outputs, and only those. Inputs on the CPU are copied to the model's device.
///
/// An entry of `outputs` that is NULL becomes a new tensor on the model's device. Any other is
/// written to: it has its result's type and shape, and is on that device or the CPU.
///
/// Unless `is_cancelled` is NULL, it is called with `context` on this thread between the steps of
/// the run, which fails with TW_CANCELLED once it does not return 0.
TW_API tw_error* tw_model_run(const tw_model* model, const char* const* input_names,
                              tw_tensor* const* inputs, size_t input_count,
                              const char* const* output_names, tw_tensor** outputs,
                              size_t output_count, int32_t (*is_cancelled)(void* context),
                              void* context);
TW_API void tw_model_release(tw_model* model);

// NOLINTEND(readability-identifier-naming, performance-enum-size)
#ifdef __cplusplus
}
#endif
