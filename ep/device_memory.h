// Our devices' memory, as ONNX Runtime sees it.
//
// It wants to allocate each output itself, and holds an address. Ours are not real: each stands for
// the tensor that was last stored there. Tensors are never changed, so storing one copies nothing,
// and a KV cache keeps the room that it grows into.
#pragma once

#include "ort.h"
#include "tilewright/tensor.h"

namespace tilewright::ep {

// What ONNX Runtime calls the memory of `devices()[index]`.
Ort::MemoryInfo memory_info(int index);

struct Allocator : OrtAllocator {
  explicit Allocator(const OrtMemoryInfo* memory);
  Ort::MemoryInfo info;
};

// Copies between the host and our devices. It deletes itself when it is released.
OrtDataTransferImpl* new_data_transfer();

// For values in our memory or the host's, where ONNX Runtime leaves what its own nodes have
// computed. Those are borrowed. Elements that were never stored are zeros.
Tensor load(Ort::ConstValue value);
void store(Ort::UnownedValue value, const Tensor& tensor);

}  // namespace tilewright::ep
