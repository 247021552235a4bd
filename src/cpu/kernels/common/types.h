// From element types known at run time to C++ types.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

// Calls `visit` with a value of that type.
template <class Visitor>
auto with_compute_type(DType type, const Visitor& visit) {
  switch (type) {
    case DType::u32: return visit(uint32_t{});
    case DType::i32: return visit(int32_t{});
    case DType::u64: return visit(uint64_t{});
    case DType::i64: return visit(int64_t{});
    case DType::f64: return visit(double{});
    default: return visit(float{});
  }
}

template <class T>
const T* row_of(const View& view, int64_t row) {
  return reinterpret_cast<const T*>(view.data + row * view.pitch);
}

}  // namespace tilewright::cpu
