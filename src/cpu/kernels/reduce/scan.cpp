// Inclusive prefix sums and products: output[a, i, b] = combine(output[a, i - 1, b], input[a, i,
// b]).
#include <functional>

#include "cpu/kernels/common/by_rows.h"
#include "cpu/kernels/common/types.h"

namespace tilewright::cpu {

namespace {

template <class T, class Combine>
std::unique_ptr<Kernel> scan_of(Chooser& chooser, const Step& step, Combine combine) {
  return by_rows(
      chooser, step,
      [combine, input = step.inputs[0].layout](const Addresses& addresses, int64_t row) {
        const int64_t inner = input.shape[2];
        const int64_t inner_stride = input.strides[2];
        const T* source = reinterpret_cast<const T*>(addresses[0]) + row * input.strides[0];
        T* target = reinterpret_cast<T*>(addresses[1]) + row * input.shape[1] * inner;
        for (int64_t i = 0; i < input.shape[1]; ++i, source += input.strides[1], target += inner) {
          for (int64_t j = 0; j < inner; ++j)
            target[j] = i == 0 ? source[j * inner_stride]
                               : combine(target[j - inner], source[j * inner_stride]);
        }
      });
}

}  // namespace

std::unique_ptr<Kernel> plan_scan(Chooser& chooser, const Step& step) {
  return with_compute_type(step.output.dtype, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>,
                                        std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, T>;
    return std::get<Scan>(step.primitive).combine == Op::add
               ? scan_of<Wrapping>(chooser, step, std::plus<>())
               : scan_of<Wrapping>(chooser, step, std::multiplies<>());
  });
}

}  // namespace tilewright::cpu
