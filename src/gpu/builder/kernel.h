// A GPU kernel as the builder records it, and as the printers read it.
//
// Values are scalars, or pairs of f16. Memory is untyped, and moves in pieces of 1 to 16 bytes held
// in u32 words, so a kernel can move any element bit for bit on a device that has no such type.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "primitive/formula.h"

namespace tilewright::gpu {

enum class Kind : uint8_t {
  // Printed where they are used.
  literal,  // `immediate` holds its bits.
  uniform,  // Word number `immediate` of the arguments.
  thread,   // Within the workgroup.
  workgroup,
  subgroup_size,
  part,  // Word number `immediate` of a load.
  // Values that depend on their arguments alone.
  apply,  // `op`, with the meaning that formulas give it. Comparisons give a boolean.
  quotient,
  remainder,  // Of indices, by a divisor that is not zero.
  shift_left,
  shift_right,
  multiply_add,
  dot_bytes,         // Of two words of four i8 each, plus an i32.
  rounded_quotient,  // Of floats, as IEEE 754 has it. That of `apply` may be off in the last
                     // places.
  larger,            // A maximum that may drop a NaN.
  logical_not,
  convert,
  bitcast,
  join,
  low,
  high,       // Between a 64-bit value and its words, or a pair and its halves as f32.
  pair_sum,   // Of its halves, as f32. It may be rounded to f16.
  from_half,  // The f16 in a word's low bits, as f32.
  to_half,
  // Other values.
  shuffle_xor,  // From the thread whose number differs in the bits of `immediate`.
  variable,
  current,
  load,  // `immediate` bytes, at an index counted in pieces of that size.
  matrix_zero,
  matrix_load,
  matrix_multiply_add,
  // Effects.
  assign,
  store,
  store_masked,  // The bytes of a word that a mask selects. Other threads may store the rest.
  matrix_store,
  barrier,
  branch,
  loop,  // Each opens a block. A loop's value is its counter.
  end,
};

// Two types that only kernels have. One is two f16 in a register, which one instruction works on.
// The other is a fragment of a matrix, which a subgroup holds.
constexpr DType kPair = DType::f16;
constexpr DType kMatrix = DType::bf16;

// What a subgroup multiplies at once on matrix units: m by k times k by n, into f32 sums. With i8
// factors, two stand for each step of k, and the sums are i32.
struct MatrixShape {
  int m = 0, n = 0, k = 0;
  int lanes = 0;                // The most threads that a subgroup may have.
  bool has_fixed_lanes = true;  // Otherwise the driver may choose fewer.
  DType factors = DType::f16;

  // From none, or from M, N, K, the least and the most lanes, and the bits of a factor.
  static MatrixShape of(const std::vector<int>& numbers) {
    if (numbers.empty()) return {};
    return {numbers[0],
            numbers[1],
            numbers[2],
            numbers[4],
            numbers[3] == numbers[4],
            numbers[5] == 16 ? DType::f16 : DType::f32};
  }
  explicit operator bool() const { return m > 0; }
  auto operator<=>(const MatrixShape&) const = default;
};
constexpr MatrixShape kNvidiaMatrices = {16, 16, 16, 32};

// The bits of a matrix load's `immediate`.
constexpr uint64_t kRightFactor = 1;
constexpr uint64_t kColumnMajor = 2;

struct Statement {
  Kind kind;
  DType type = DType::u32;
  std::vector<int> arguments = {};  // Earlier statements.
  uint64_t immediate = 0;
  Op op = Op::add;
  int memory = 0;
  bool live = false;  // Whether any effect depends on it.
};

struct MemoryUse {
  enum class Role : uint8_t { input, output, table, shared };
  Role role;
  int64_t shared_bytes = 0;
  // Whether no two threads store into one piece of the widest size.
  bool owned = false;
  int widest = 4;
  int narrowest_store = 16;
  DType matrix_elements = DType::u32;  // Of the matrices that are loaded from it or stored to it.
  bool holds_pairs = false;
};

// The arguments start with the range of workgroups that a launch runs: its end, and its first.
constexpr int kRangeWords = 2;

struct Kernel {
  int64_t shared_bytes() const {
    int64_t bytes = 0;
    for (const MemoryUse& memory : memories) bytes += memory.shared_bytes;
    return bytes;
  }

  std::string name;
  int threads = 0;
  int resident = 1;  // Workgroups that should fit on a compute unit, which bounds their registers.
  MatrixShape matrices = {};
  DType index_type = DType::u32;
  bool uses_subgroups = false;
  std::vector<MemoryUse> memories;  // Those that are not shared are bound in this order.
  // After kRangeWords, each word of the arguments is copied from this position among the words of
  // the kernel's argument struct.
  std::vector<int> uniform_sources;
  std::vector<Statement> statements;

  // A compiler's time goes by the length of the source, so a kernel may have two forms: a brief one
  // to start with, and a hot one whose loops are written out. They take the same arguments, and do
  // the same operations in the same order.
  int loop_length = 0;   // If it is hot: the multiply-adds that a loop's body may hold.
  int longest_loop = 1;  // No hot form makes use of more.
  std::function<const Kernel&(int loop_length)> hot_form;  // It is generated when first asked for.
};

}  // namespace tilewright::gpu
