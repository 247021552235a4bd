// The primitives that walk each row in order: scans, sorts and suppression. Threads share the rows.
#include <bit>
#include <functional>

#include "cpu/kernel.h"
#include "cpu/types.h"

namespace tilewright::cpu {

namespace {

template <class Row>
class RowsKernel : public Kernel {
 public:
  RowsKernel(int64_t rows, int64_t row_elements, Row row)
      : rows_(rows), task_rows_(ceil_div(kTaskElements, row_elements)), row_(std::move(row)) {}

  void run(const Addresses& addresses, ThreadPool& pool) const override {
    pool.run(ceil_div(rows_, task_rows_), [&](int64_t task) {
      for (int64_t row = task * task_rows_; row < std::min((task + 1) * task_rows_, rows_); ++row)
        row_(addresses, row);
    });
  }

 private:
  int64_t rows_, task_rows_;
  Row row_;
};

// A row is an index along the first axis of the output.
template <class Row>
std::unique_ptr<Kernel> by_rows(Chooser& chooser, const Step& step, const Row& row) {
  const Layout& output = step.output.layout;
  if (!chooser.offer("rows")) return nullptr;
  return std::make_unique<RowsKernel<Row>>(output.shape[0], output.count() / output.shape[0], row);
}

template <class T, class Fold>
std::unique_ptr<Kernel> scan_of(Chooser& chooser, const Step& step, Fold fold) {
  return by_rows(
      chooser, step,
      [fold, input = step.inputs[0].layout](const Addresses& addresses, int64_t row) {
        const int64_t inner = input.shape[2];
        const int64_t inner_stride = input.strides[2];
        const T* source = reinterpret_cast<const T*>(addresses[0]) + row * input.strides[0];
        T* target = reinterpret_cast<T*>(addresses[1]) + row * input.shape[1] * inner;
        for (int64_t i = 0; i < input.shape[1]; ++i, source += input.strides[1], target += inner) {
          for (int64_t j = 0; j < inner; ++j)
            target[j] = i == 0 ? source[j * inner_stride]
                               : fold(target[j - inner], source[j * inner_stride]);
        }
      });
}

template <class Key>
std::unique_ptr<Kernel> sort_of(Chooser& chooser, const Step& step) {
  return by_rows(chooser, step,
                 [length = step.output.layout.shape[1]](const Addresses& addresses, int64_t row) {
                   using Entry = std::pair<Key, int32_t>;
                   auto* entries = reinterpret_cast<Entry*>(
                       thread_memory(Use::results, length * sizeof(Entry)));
                   for (int32_t i = 0; i < length; ++i)
                     entries[i] = {reinterpret_cast<const Key*>(addresses[0])[row * length + i], i};
                   std::sort(entries, entries + length);
                   for (int64_t i = 0; i < length; ++i)
                     reinterpret_cast<int32_t*>(addresses[1])[row * length + i] = entries[i].second;
                 });
}

using Corners = std::array<float, 4>;

bool overlap(const Corners& a, const Corners& b, float threshold) {
  const auto area = [](const Corners& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto side = [&](int i) {
    return std::max(std::min(a[i + 2], b[i + 2]) - std::max(a[i], b[i]), 0.0F);
  };
  const float common = side(0) * side(1);
  return common > 0 && common / (area(a) + area(b) - common) > threshold;
}

}  // namespace

std::unique_ptr<Kernel> plan_scan(Chooser& chooser, const Step& step) {
  return with_compute_type(step.output.dtype, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>,
                                        std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>, T>;
    return std::get<Scan>(step.primitive).fold == Op::add
               ? scan_of<Wrapping>(chooser, step, std::plus<>())
               : scan_of<Wrapping>(chooser, step, std::multiplies<>());
  });
}

std::unique_ptr<Kernel> plan_sort(Chooser& chooser, const Step& step) {
  return step.inputs[0].dtype == DType::u32 ? sort_of<uint32_t>(chooser, step)
                                            : sort_of<uint64_t>(chooser, step);
}

std::unique_ptr<Kernel> plan_suppress(Chooser& chooser, const Step& step) {
  return by_rows(
      chooser, step,
      [rule = std::get<Suppress>(step.primitive), length = step.output.layout.shape[1]](
          const Addresses& addresses, int64_t row) {
        const auto threshold = std::bit_cast<float>(static_cast<uint32_t>(rule.threshold));
        const Corners* boxes = reinterpret_cast<const Corners*>(addresses[0]) + row * length;
        const int64_t count = reinterpret_cast<const int32_t*>(addresses[1])[row];
        uint32_t* flags = reinterpret_cast<uint32_t*>(addresses[2]) + row * length;
        std::vector<Corners> kept;
        for (int64_t i = 0; i < length; ++i) {
          flags[i] =
              i < count && std::ssize(kept) < rule.most &&
              std::ranges::none_of(
                  kept, [&](const Corners& box) { return overlap(boxes[i], box, threshold); });
          if (flags[i] != 0) kept.push_back(boxes[i]);
        }
      });
}

}  // namespace tilewright::cpu
