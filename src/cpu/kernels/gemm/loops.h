// The inner loops of GEMM, in the terms of BLIS: a microkernel multiplies MR rows of A by a panel
// of NR columns of B.
#pragma once

#include "cpu/kernels/common/loops.h"

namespace tilewright::cpu {

#ifdef __wasm__
[[clang::import_module("host"), clang::import_name("has_relaxed_simd")]] bool has_relaxed_simd();
#endif

// C[mr, nr] (+)= A[mr, k] B[k, nr]. Pitches count elements.
struct MicroTile {
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  int64_t a_pitch, b_pitch, c_pitch, k;
  bool accumulates = false;
  // Each step of K prefetches one place. Both count bytes, the first from `b`.
  int64_t ahead = 0, ahead_step = 0;
  int64_t panel_pitch = 0;  // For `one_row`, which takes no epilogue.
  const TileEpilogue* epilogue = nullptr;
};

struct GemmLoops {
  static constexpr int kMr = 6;
  static constexpr int kRowPanels = 4;
  using Microkernel = void (*)(const MicroTile&);

  // `rest` is what remains of C from this tile on.
  void multiply(const MicroTile& tile, Extent rest) const {
    const bool is_narrow = rest.rows >= kMr && rest.columns <= nr - lanes;
    (is_narrow ? narrow[static_cast<int>(rest.columns - 1) / static_cast<int>(lanes)]
               : whole_panel[std::min<int64_t>(rest.rows, kMr) - 1])(tile);
  }

  int64_t nr, lanes;
  std::array<Microkernel, kMr> whole_panel;  // By the number of rows, less one.
  std::array<Microkernel, 3> narrow;         // All the rows, by one, two or three vectors.
  // By kRowPanels panels. Their sums hide the latency of a multiply-add, and their streams that of
  // memory.
  Microkernel one_row, one_row_of_halves;  // In the second, B is f16.
  // Packs B[k, n] as [n / nr][k][nr], and pads the last panel with zeros.
  using Packer = void (*)(const std::byte* b, int64_t pitch, Extent extent, std::byte* panels);
  Packer pack, pack_halves;
  void (*gemv)(const std::byte* matrix, int64_t pitch, Extent extent, const std::byte* vector,
               std::byte* results);
};
GemmLoops gemm_loops(DType type);

// The same packing, of a matrix with any strides and type, into its compute type.
void pack_panels(const GemmLoops& loops, const Patch& b, DType dtype, Extent extent,
                 std::byte* panels);

// Some rows of A, by one panel of quantised weights.
struct QuantisedTile {
  static constexpr int kMr = 4;
  // Each element is divided by its weight's place value in its word, but for the last of a word.
  const float* a;
  const float* a_sums;  // Of each block, undivided.
  const uint32_t* words;
  const float *scales, *zeros;  // The second may be null.
  float* c;
  int64_t m, k, block, c_pitch;
};
using QuantisedLoop = void (*)(const QuantisedTile& tile);
QuantisedLoop quantised_loop(int bits);

// Dequantises `rows` steps of K of one panel, from `first` on, into its `columns` of a GEMM's.
struct PackedPanel {
  const uint32_t* words;
  const float *scales, *zeros;  // The second may be null.
  int64_t block;
};
using UnpackLoop = void (*)(const PackedPanel& panel, int64_t first, Extent extent, float* target,
                            int64_t pitch);
UnpackLoop unpack_loop(int bits);

// For 4-bit weights, with A in i8: each block is multiples of a scale of its own, and in each eight
// the even steps of K come first. Null where it would be no faster than floats.
struct NarrowedTile {
  QuantisedTile rest;  // Its `a` is the scales.
  const int8_t* a;
};
struct NarrowedLoops {
  void (*narrow)(const float* a, int64_t blocks, int64_t block, int8_t* bytes, float* scales,
                 float* sums);
  void (*multiply)(const NarrowedTile& tile);
};
NarrowedLoops narrowed_loops();

// What a row of A takes off its sums.
struct RowTerms {
  int32_t sum, pair_products, zero;
};

// Some rows of A, and their zero points.
struct ByteRows {
  const uint8_t *bytes, *zeros;
  int64_t count, k, pitch, zero_pitch;
  bool needs_sums;  // For the zero points of B.
};

// Some packed rows of A, by the columns of B from `n` on. Pitches count words.
struct IntegerTile {
  const int32_t* a;
  const RowTerms* a_terms;
  const int32_t* b;  // All of it, as IntegerMatmul lays it out.
  int32_t* c;
  int64_t n, quads, a_pitch, c_pitch;
  int64_t ahead, ahead_step;  // Each quad prefetches one place. The first counts from `b`.
  bool is_centred;            // B has no zero point.
  bool is_uniform;            // And the rows of A share theirs.
};

struct IntegerLoops {
  static constexpr int kMaxMr = 6;
  using ByRows = std::array<void (*)(const IntegerTile&), kMaxMr>;  // Their number, less one.

  int64_t mr, nr;
  int quad_words;  // What four steps of K take in a packed row of A.
  // Pads with zeros to whole vectors of quads.
  void (*pack_rows)(const ByteRows& a, int32_t* packed, int64_t pitch, RowTerms* terms);
  // The second serves where NR would pass the last panel.
  ByRows wide, one_panel;
  // A single row has registers for more columns, and so for more streams from memory.
  ByRows::value_type one_row;
  int64_t row_columns;
};
IntegerLoops integer_loops();

// Faster ones for centred weights of at most some size. Their packed rows are no longer.
struct SmallWeightLoops {
  int largest;
  IntegerLoops loops;
};
std::optional<SmallWeightLoops> small_weight_loops();  // Absent if the processor has none.

}  // namespace tilewright::cpu
