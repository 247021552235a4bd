// The inner loops of transposes: squares transposed in vector registers, and streaming stores.
//
//   for each square of 16 bytes by as many rows as that has elements:
//     load a vector from each row
//     log2(rows) rounds of interleaving row i with row i + rows / 2
//     store a vector to each column
//
// Two to four interleaved channels, as in HWC to CHW, have loads and stores of their own. An edge
// steps back to overlap the square before it, and so needs no masks.
#include <cstring>

#include "core/arithmetic.h"
#include "cpu/kernels/copy/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/copy/simd_transpose.cpp"
#include <hwy/foreach_target.h>
// Highway wants that one first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>
#include <hwy/targets.h>
#include <hwy/x86_cpuid.h>

HWY_BEFORE_NAMESPACE();
namespace tilewright::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Shuffles are cheap within 16 bytes, so squares of that width are transposed, two side by side
// where vectors are wider.
constexpr int64_t kBlockBytes = 16;
template <class T>
constexpr int64_t kSide = kBlockBytes / sizeof(T);
template <class T>
using Narrow = hn::Full128<T>;
template <class T>
using Wide = hn::CappedTag<T, 2 * kSide<T>>;
template <class D>
using Square = std::array<hn::Vec<D>, kSide<hn::TFromD<D>>>;

// Each round is a perfect shuffle, which moves one bit of an element's row into its column.
template <class D>
HWY_INLINE void transpose_square(D d, Square<D>& square) {
  constexpr size_t kHalf = std::tuple_size_v<Square<D>> / 2;
  HWY_UNROLL(4)
  for (size_t round = 1; round <= kHalf; round *= 2) {
    const Square<D> before = square;
    HWY_UNROLL(8)
    for (size_t i = 0; i < kHalf; ++i) {
      square[2 * i] = hn::InterleaveLower(d, before[i], before[i + kHalf]);
      square[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kHalf]);
    }
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load_rows(D d, const std::byte* source, const int64_t* offset) {
  using T = hn::TFromD<D>;
  const auto low = hn::LoadU(Narrow<T>(), reinterpret_cast<const T*>(source + offset[0]));
  if constexpr (hn::MaxLanes(D()) == kSide<T>) {
    return low;
  } else {
    return hn::Combine(
        d, hn::LoadU(Narrow<T>(), reinterpret_cast<const T*>(source + offset[kSide<T>])), low);
  }
}

// Two moves of the same size, which may overlap, cover any length up to twice that.
template <size_t kBytes>
HWY_INLINE void move_ends(const std::byte* source, std::byte* target, int64_t bytes) {
  std::memcpy(target, source, kBytes);
  std::memcpy(target + bytes - kBytes, source + bytes - kBytes, kBytes);
}

HWY_INLINE void move_bytes(const std::byte* source, std::byte* target, int64_t bytes) {
  if (bytes > 32) {
    const hn::CappedTag<uint8_t, 32> d;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    const auto* from = reinterpret_cast<const uint8_t*>(source);
    auto* to = reinterpret_cast<uint8_t*>(target);
    for (int64_t i = 0; i < bytes - lanes; i += lanes)
      hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + bytes - lanes), d, to + bytes - lanes);
  } else if (bytes >= 16) {
    move_ends<16>(source, target, bytes);
  } else if (bytes >= 8) {
    move_ends<8>(source, target, bytes);
  } else if (bytes >= 4) {
    move_ends<4>(source, target, bytes);
  } else if (bytes >= 2) {
    move_ends<2>(source, target, bytes);
  } else if (bytes == 1) {
    *target = *source;
  }
}

// Elements of any size, one at a time.
void transpose_elements(const Transposition& given, Prefetcher ahead) {
  const Transposition matrix = given;
  for (int64_t row = 0; row < matrix.extent.rows; ++row) {
    const std::byte* source = matrix.source + matrix.row_offsets[row];
    std::byte* target = matrix.target + row * matrix.bytes;
    ahead.step(matrix.extent.columns * matrix.bytes);
    for (int64_t column = 0; column < matrix.extent.columns; ++column)
      move_bytes(source + column * matrix.bytes, target + matrix.column_offsets[column],
                 matrix.bytes);
  }
  ahead.finish();
}

// For at least a vector of rows and a square of columns. The last of each steps back to stay whole.
template <class D>
void transpose_squares(const Transposition& given, Prefetcher ahead) {
  using T = hn::TFromD<D>;
  const D d;
  constexpr auto kRows = static_cast<int64_t>(hn::MaxLanes(D()));
  const Transposition matrix = given;
  for (int64_t band = 0; band < matrix.extent.rows; band += kRows) {
    const int64_t row = std::min(band, matrix.extent.rows - kRows);
    for (int64_t next = 0; next < matrix.extent.columns; next += kSide<T>) {
      const int64_t column = std::min(next, matrix.extent.columns - kSide<T>);
      ahead.step(kRows * kBlockBytes);
      Square<D> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide<T>; ++i)
        square[i] = load_rows(d, matrix.source + column * sizeof(T), matrix.row_offsets + row + i);
      transpose_square(d, square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide<T>; ++i)
        hn::StoreU(square[i], d,
                   reinterpret_cast<T*>(matrix.target + matrix.column_offsets[column + i]) + row);
    }
  }
  ahead.finish();
}

// For fewer rows or columns than a square has. It loads past them, and stores only what exists.
template <class T>
void transpose_partial_squares(const Transposition& given, Prefetcher ahead) {
  const Narrow<T> d;
  const Transposition matrix = given;
  for (int64_t row = 0; row < matrix.extent.rows; row += kSide<T>) {
    const int64_t rows = std::min(matrix.extent.rows - row, kSide<T>);
    for (int64_t column = 0; column < matrix.extent.columns; column += kSide<T>) {
      const int64_t columns = std::min(matrix.extent.columns - column, kSide<T>);
      ahead.step(rows * kBlockBytes);
      Square<Narrow<T>> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide<T>; ++i) {
        const std::byte* source =
            matrix.source + matrix.row_offsets[row + std::min(i, rows - 1)] + column * sizeof(T);
        const hn::Repartition<uint8_t, decltype(d)> d8;
        const auto* bytes = reinterpret_cast<const uint8_t*>(source);
        square[i] = hn::BitCast(d, HWY_LIKELY(matrix.source_end - source >= kBlockBytes)
                                       ? hn::LoadU(d8, bytes)
                                       : hn::LoadN(d8, bytes, columns * sizeof(T)));
      }
      transpose_square(d, square);
      for (int64_t i = 0; i < columns; ++i) {
        move_bytes(reinterpret_cast<const std::byte*>(&square[i]),
                   matrix.target + matrix.column_offsets[column + i] + row * sizeof(T),
                   rows * sizeof(T));
      }
    }
  }
  ahead.finish();
}

// Interleaved channels to planes. Each vector of pixels must be dense.
template <class D, int kChannels>
void split_channels(const Transposition& given, Prefetcher ahead) {
  using T = hn::TFromD<D>;
  const D d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Transposition matrix = given;
  std::array<T*, kChannels> planes;
  for (int i = 0; i < kChannels; ++i)
    planes[i] = reinterpret_cast<T*>(matrix.target + matrix.column_offsets[i]);
  for (int64_t next = 0, count = matrix.extent.rows; next < count; next += lanes) {
    const int64_t pixel = std::min(next, count - lanes);
    const T* source = reinterpret_cast<const T*>(matrix.source + matrix.row_offsets[pixel]);
    ahead.step(kChannels * lanes * sizeof(T));
    std::array<hn::Vec<D>, 4> v;
    if constexpr (kChannels == 2) hn::LoadInterleaved2(d, source, v[0], v[1]);
    if constexpr (kChannels == 3) hn::LoadInterleaved3(d, source, v[0], v[1], v[2]);
    if constexpr (kChannels == 4) hn::LoadInterleaved4(d, source, v[0], v[1], v[2], v[3]);
    HWY_UNROLL(4)
    for (int i = 0; i < kChannels; ++i) hn::StoreU(v[i], d, planes[i] + pixel);
  }
  ahead.finish();
}

template <class D, int kChannels>
void join_channels(const Transposition& given, Prefetcher ahead) {
  using T = hn::TFromD<D>;
  const D d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Transposition matrix = given;
  std::array<const T*, kChannels> planes;
  for (int i = 0; i < kChannels; ++i)
    planes[i] = reinterpret_cast<const T*>(matrix.source + matrix.row_offsets[i]);
  for (int64_t next = 0, count = matrix.extent.columns; next < count; next += lanes) {
    const int64_t pixel = std::min(next, count - lanes);
    T* target = reinterpret_cast<T*>(matrix.target + matrix.column_offsets[pixel]);
    ahead.step(kChannels * lanes * sizeof(T));
    std::array<hn::Vec<D>, 4> v;
    HWY_UNROLL(4)
    for (int i = 0; i < kChannels; ++i) v[i] = hn::LoadU(d, planes[i] + pixel);
    if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], d, target);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, target);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, target);
  }
  ahead.finish();
}

// Null unless one side has a few channels, and the other whole vectors of dense pixels.
template <class D>
TransposeLoop channel_loop(Extent extent, Extent dense) {
  const auto suits = [](int64_t channels, int64_t pixels, int64_t group) {
    constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
    return channels >= 2 && channels <= 4 && pixels >= kLanes && group % kLanes == 0;
  };
  if (suits(extent.columns, extent.rows, dense.rows)) {
    return std::array{split_channels<D, 2>, split_channels<D, 3>,
                      split_channels<D, 4>}[extent.columns - 2];
  }
  if (!suits(extent.rows, extent.columns, dense.columns)) return nullptr;
  return std::array{join_channels<D, 2>, join_channels<D, 3>, join_channels<D, 4>}[extent.rows - 2];
}

template <class T>
TransposeLoop transpose_of(Extent extent, Extent dense) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Wide<T>()));
  if (const TransposeLoop loop = channel_loop<Wide<T>>(extent, dense)) return loop;
  if (const TransposeLoop loop = channel_loop<Narrow<T>>(extent, dense)) return loop;
  if (std::min(extent.rows, extent.columns) < kSide<T>) return transpose_partial_squares<T>;
  return extent.rows >= kLanes ? transpose_squares<Wide<T>> : transpose_squares<Narrow<T>>;
}

template <class T>
void copy_runs(const std::byte* source, std::span<const int64_t> starts, int64_t length,
               std::byte* target) {
  const int64_t bytes = length * sizeof(T);
  for (const int64_t start : starts) {
    move_bytes(source + start * sizeof(T), target, bytes);
    target += bytes;
  }
}

template <class T>
void repeat_runs(const std::byte* source, std::span<const int64_t> starts, int64_t length,
                 std::byte* target) {
  const Wide<T> d;
  T* run = reinterpret_cast<T*>(target);
  for (const int64_t start : starts) {
    const auto value = hn::Set(d, reinterpret_cast<const T*>(source)[start]);
    for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d)))
      hn::StoreU(value, d, run + i);
    run += length;
  }
}

void copy_lines(const std::byte* source, std::byte* target, int64_t bytes) {
  const hn::ScalableTag<uint8_t> d;
  const auto move_line = [&](int64_t start) HWY_ATTR {
    for (int64_t i = start; i < start + kLineBytes; i += static_cast<int64_t>(hn::Lanes(d))) {
      hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(source + i)), d,
                 reinterpret_cast<uint8_t*>(target + i));
    }
  };
  for (int64_t start = 0; start < bytes - kLineBytes; start += kLineBytes) move_line(start);
  move_line(bytes - kLineBytes);
}

void stream(const std::byte* source, std::byte* target, int64_t bytes, Prefetcher ahead) {
  const hn::ScalableTag<uint32_t> d;
  const int64_t head =
      std::min(bytes, static_cast<int64_t>(-reinterpret_cast<uintptr_t>(target) % kLineBytes));
  const int64_t end = head + (bytes - head) / kLineBytes * kLineBytes;
  move_bytes(source, target, head);
  for (int64_t line = head; line < end; line += kLineBytes) {
    ahead.step();
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kLineBytes;
         i += static_cast<int64_t>(hn::Lanes(d) * sizeof(uint32_t))) {
      const auto piece = hn::LoadU(hn::Repartition<uint8_t, decltype(d)>(),
                                   reinterpret_cast<const uint8_t*>(source + line + i));
      hn::Stream(hn::BitCast(d, piece), d, reinterpret_cast<uint32_t*>(target + line + i));
    }
  }
  move_bytes(source + end, target + end, bytes - end);
}

void store_plainly(const std::byte* source, std::byte* target, int64_t bytes, Prefetcher ahead) {
  constexpr int64_t kAheadBytes = 2048;
  int64_t done = 0;
  for (; done + kLineBytes <= bytes; done += kLineBytes) {
    ahead.step();
    prefetch_after(target + done, kAheadBytes);
    copy_lines(source + done, target + done, kLineBytes);
  }
  move_bytes(source + done, target + done, bytes - done);
}

}  // namespace

TransposeLoop find_transpose(int64_t bytes, Extent extent, Extent dense) {
  switch (bytes) {
    case 1: return transpose_of<uint8_t>(extent, dense);
    case 2: return transpose_of<uint16_t>(extent, dense);
    case 4: return transpose_of<uint32_t>(extent, dense);
    case 8: return transpose_of<uint64_t>(extent, dense);
    default: return transpose_elements;
  }
}

RunLoop find_runs(int bytes, bool repeats) {
  switch (bytes) {
    case 1: return repeats ? repeat_runs<uint8_t> : copy_runs<uint8_t>;
    case 2: return repeats ? repeat_runs<uint16_t> : copy_runs<uint16_t>;
    case 4: return repeats ? repeat_runs<uint32_t> : copy_runs<uint32_t>;
    default: return repeats ? repeat_runs<uint64_t> : copy_runs<uint64_t>;
  }
}

LineCopyLoop find_line_copy() { return copy_lines; }
bool has_avx512() { return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3; }
StreamLoop find_stream(bool is_plain) { return HWY_ARCH_X86 && is_plain ? store_plainly : stream; }

}  // namespace tilewright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewright::cpu {

HWY_EXPORT(find_transpose);
HWY_EXPORT(find_runs);
HWY_EXPORT(find_line_copy);
HWY_EXPORT(find_stream);
#if HWY_ARCH_X86
HWY_EXPORT(has_avx512);
#endif

TransposeLoop transpose_loop(int64_t bytes, Extent extent, Extent dense) {
  return HWY_DYNAMIC_DISPATCH(find_transpose)(bytes, extent, dense);
}
RunLoop run_loop(int bytes, bool repeats) {
  return HWY_DYNAMIC_DISPATCH(find_runs)(bytes, repeats);
}
LineCopyLoop line_copy_loop() { return HWY_DYNAMIC_DISPATCH(find_line_copy)(); }
StreamLoop stream_loop(int64_t run_bytes) {
  constexpr int64_t kLongRunBytes = 8 * kKiB;
  return HWY_DYNAMIC_DISPATCH(find_stream)(run_bytes >= kLongRunBytes && is_streaming_slow());
}
bool is_streaming_slow() {
#if HWY_ARCH_X86
  static const bool is_xeon = HWY_DYNAMIC_DISPATCH(has_avx512)() && !hwy::x86::IsAMD();
  return is_xeon;
#else
  return false;
#endif
}
void finish_streaming() { hwy::FlushStream(); }

}  // namespace tilewright::cpu
#endif
