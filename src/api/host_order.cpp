#include "api/host_order.h"

#ifndef __wasm__

#include <cmath>

#include "api/eager.h"
#include "core/exhaustion.h"
#include "cpu/backend.h"
#include "cpu/kernels/common/types.h"
#include "cpu/kernels/reduce/loops.h"
#include "cpu/kernels/sort/loops.h"

namespace tilewright::detail {

namespace {

// Shorter rows gain too little to pay for a call each.
constexpr int64_t kLongRow = 256;

// A tensor as row-major rows of a compute type.
struct HostRows {
  // Nothing unless it is on the host, and `axis` is its last or is absent.
  static std::optional<HostRows> of(const Tensor& x, Axis axis) {
    const TensorState& state = Access::maybe_traced(x);
    const Layout& layout = state.array.layout;
    if (state.trace || !state.device->backend->is_host() || x.size() < kLongRow ||
        (axis && *axis != -1 && *axis != layout.rank() - 1))
      return std::nullopt;
    const int64_t length = axis ? int64_t{layout.shape.back()} : x.size();
    if (length < kLongRow) return std::nullopt;
    const DType type = compute_type(x.dtype());
    const Tensor wide = type == x.dtype() ? x : astype(x, type);
    return HostRows{Access::state(wide).array.layout.is_row_major() ? wide : copy_of(wide),
                    x.size() / length, length};
  }

  cpu::ThreadPool& pool() const { return cpu::threads_of(*Access::state(values).device->backend); }

  Tensor values;
  int64_t rows, length;
};

// Whether a result can be written straight there.
bool suits(const Out& out, const Tensor& x, DType dtype, const Shape& shape) {
  if (!out) return true;
  const TensorState& state = Access::own(*out);
  return state.device->backend->is_host() && out->dtype() == dtype && out->shape() == shape &&
         state.array.layout.is_row_major() && !overlap(state, Access::state(x));
}

Tensor sorted_rows(const HostRows& source, const Shape& shape, bool descending, const Out& out) {
  const DType type = source.values.dtype();
  const Tensor result = out ? *out : Tensor::empty(type, shape, source.values.device());
  const auto* from = static_cast<const std::byte*>(source.values.data());
  auto* to = static_cast<std::byte*>(result.data());
  const int64_t pitch = source.length * size_of(type);
  source.pool().run(source.rows, [&, sort = cpu::sort_loop(type)](int64_t row) {
    sort(from + row * pitch, to + row * pitch, source.length, descending);
  });
  return result;
}

// Counts NaNs as equal.
template <class T>
bool is_same(T a, T b) {
  return a == b || (a != a && b != b);  // NOLINT(misc-redundant-expression)
}

// Keeps the first of each run, at the front, and gives their number. It has no branch on the data.
template <class T>
int64_t drop_repeats(T* values, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    const T* nan = std::partition_point(values, values + count, [](T x) { return !std::isnan(x); });
    count = std::min<int64_t>(nan - values + 1, count);
  }
  int64_t kept = 1;
  T before = values[0];
  for (const T value : std::span(values + 1, count - 1)) {
    values[kept] = value;
    kept += value != before;
    before = value;
  }
  return kept;
}

// The extreme of each block is found in vectors. Only the first block that has the row's extreme is
// then searched.
template <class T>
void find_extremes(Op combine, const HostRows& source, int64_t* places) {
  constexpr int64_t kBlock = 2048;
  constexpr int64_t kTaskBlocks = 128;
  const auto* values = static_cast<const T*>(source.values.data());
  const int64_t blocks = ceil_div(source.length, kBlock);
  const auto block_at = [&](int64_t number) {
    const int64_t start = number % blocks * kBlock;
    return std::span(values + number / blocks * source.length + start,
                     std::min(kBlock, source.length - start));
  };
  const auto extreme_of =
      [along = cpu::reduce_loops(combine, dtype_of<T>()).along](std::span<const T> some) {
        T extreme = some[0];
        along({reinterpret_cast<const std::byte*>(some.data()), 0, 1}, {1, std::ssize(some)},
              reinterpret_cast<std::byte*>(&extreme));
        return extreme;
      };
  const auto place_in = [](std::span<const T> some, T wanted) {
    return std::ranges::find_if(some, [&](T x) { return is_same(x, wanted); }) - some.begin();
  };

  std::vector<T> extremes(source.rows * blocks);
  const int64_t count = std::ssize(extremes);
  source.pool().run(ceil_div(count, kTaskBlocks), [&](int64_t task) {
    for (int64_t i = task * kTaskBlocks; i < std::min((task + 1) * kTaskBlocks, count); ++i)
      extremes[i] = extreme_of(block_at(i));
  });
  source.pool().run(ceil_div(source.rows, kTaskBlocks), [&](int64_t task) {
    for (int64_t row = task * kTaskBlocks; row < std::min((task + 1) * kTaskBlocks, source.rows);
         ++row) {
      const std::span<const T> own(extremes.data() + row * blocks, blocks);
      const T extreme = extreme_of(own);
      const int64_t block = place_in(own, extreme);
      places[row] = block * kBlock + place_in(block_at(row * blocks + block), extreme);
    }
  });
}

// Memory may run out, which the plan then reports under the operation's name.
template <class Work>
Out unless_it_fails(const Work& work) {
  try {
    return reporting_exhaustion(work);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    return {};
  }
}

}  // namespace

Out sort_on_host(const Tensor& x, Axis axis, bool descending, const Out& out) {
  return unless_it_fails([&]() -> Out {
    const Shape shape = axis ? x.shape() : Shape{x.size()};
    const auto source = HostRows::of(x, axis);
    if (!source || !suits(out, x, x.dtype(), shape)) return {};
    if (source->values.dtype() == x.dtype()) return sorted_rows(*source, shape, descending, out);
    return astype(sorted_rows(*source, shape, descending, {}), x.dtype(), out);
  });
}

Out unique_on_host(const Tensor& x, const Out& out) {
  return unless_it_fails([&]() -> Out {
    const auto source = out ? std::nullopt : HostRows::of(x, {});
    if (!source) return {};
    const Tensor sorted = sorted_rows(*source, {x.size()}, false, {});
    const int64_t count = cpu::with_compute_type(sorted.dtype(), [&]<class T>(T) {
      return drop_repeats(static_cast<T*>(sorted.data()), x.size());
    });
    // A view would keep the whole buffer alive.
    const Tensor values = sorted.strided({count}, {});
    return sorted.dtype() == x.dtype() && 2 * count > x.size() ? values : astype(values, x.dtype());
  });
}

Out arg_extreme_on_host(Op combine, const Tensor& x, Axis axis, bool keepdims, const Out& out) {
  return unless_it_fails([&]() -> Out {
    // A plan widens narrow types as it reads them, and copies nothing.
    const graph::Array& array = Access::maybe_traced(x).array;
    const bool is_in_place =
        array.dtype == compute_type(array.dtype) && array.layout.is_row_major();
    const auto source = is_in_place ? HostRows::of(x, axis) : std::nullopt;
    if (!source) return {};
    Shape shape = x.shape();
    shape.resize(axis ? shape.size() - 1 : 0);
    if (keepdims) shape.resize(array.layout.rank(), 1);
    if (!suits(out, x, DType::i64, shape)) return {};
    Tensor places = out ? *out : Tensor::empty(DType::i64, shape, x.device());
    cpu::with_compute_type(array.dtype, [&]<class T>(T) {
      find_extremes<T>(combine, *source, static_cast<int64_t*>(places.data()));
    });
    return places;
  });
}

}  // namespace tilewright::detail

#endif
