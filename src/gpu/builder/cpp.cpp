#include "gpu/builder/cpp.h"

#include <array>

#include "core/text.h"

namespace tilewright::gpu {

namespace {

using Role = MemoryUse::Role;

constexpr auto kCommonHelpers = std::to_array<Helper>({
    {"tw_keep_nan", R"(template <class T> __device__ inline T tw_keep_nan(T a, T b, T otherwise) {
  return a != a || b != b ? a + b : otherwise;
})"},
    {"tw_divide", R"(template <class T> __device__ inline T tw_divide(T a, T b) {
  return b == 0 ? 0 : b < 1 && b == T(-1) ? T(0 - u64(a)) : a / b;
})"},
    {"tw_power", R"(template <class T> __device__ inline T tw_power(T x, T y) {
  if (y < 1 && y != 0 && x != 1 && x != T(-1)) return 0;
  u64 product = 1, square = x;
  for (u64 n = y; n != 0; n >>= 1, square *= square) product *= n & 1 ? square : 1;
  return T(product);
})"},
    {"tw_saturate", R"(template <class F, class T> __device__ inline T tw_saturate(F x, T least) {
  return x != x ? 0 : x <= F(least) ? least : x >= F(~least) ? ~least : T(x);
})"},
    {"tw_store_masked", R"(__device__ inline void tw_store_masked(u32* place, u32 word, u32 mask) {
  for (int i = 0; i < 4; ++i) {
    if (mask >> 8 * i & 1) reinterpret_cast<u8*>(place)[i] = word >> 8 * i;
  }
})"},
});

// A matrix of side 16 is two of the 16 by 8 ones that `mma` takes.
constexpr auto kCudaHelpers = std::to_array<Helper>({
    {"tw_from_half", R"(__device__ inline float tw_from_half(u32 word) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(word)));
  return x;
})"},
    {"tw_half", R"(__device__ inline u32 tw_half(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
})"},
    {"tw_pair_fma", R"(__device__ inline u32 tw_pair_fma(u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
})"},
    {"tw_dot_bytes", R"(__device__ inline int tw_dot_bytes(u32 a, u32 b, int c) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
})"},
    {"tw_opaque", R"(__device__ inline u32 tw_opaque(u32 x) { asm("" : "+r"(x)); return x; })"},
    {"tw_shuffle",
     "__device__ inline u32 tw_shuffle(u32 x, int bits) { return __shfl_xor_sync(~0u, x, bits); }"},
    {"TwSums", "struct TwSums { float s[8]; };"},
    {"tw_load_matrix",
     R"(__device__ inline uint4 tw_load_matrix(const char* memory, u32 offset, u32 pitch, bool is_right, bool by_columns) {
  const u32 lane = threadIdx.x % 32;
  const u32 own = by_columns ? (lane % 8 + lane / 16 * 8) * pitch + (lane & 8) : lane % 16 * pitch + lane / 16 * 8;
  const u32 address = u32(__cvta_generic_to_shared(memory)) + 2 * (offset + own);
  uint4 m;
  if (is_right != by_columns) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(address) : "memory");
  }
  return m;
})"},
    {"tw_multiply_add", R"(__device__ inline TwSums tw_multiply_add(uint4 a, uint4 b, TwSums c) {
  for (int i = 0; i < 8; i += 4) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c.s[i]), "+f"(c.s[i + 1]), "+f"(c.s[i + 2]), "+f"(c.s[i + 3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(i ? b.z : b.x), "r"(i ? b.w : b.y));
  }
  return c;
})"},
    {"tw_multiply_bytes",
     R"(__device__ inline TwSums tw_multiply_bytes(uint4 a, uint4 b, TwSums c) {
  for (int i = 0; i < 8; i += 4) {
    int s[4];
    for (int j = 0; j < 4; ++j) s[j] = __float_as_int(c.s[i + j]);
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(i ? b.z : b.x), "r"(i ? b.w : b.y));
    for (int j = 0; j < 4; ++j) c.s[i + j] = __int_as_float(s[j]);
  }
  return c;
})"},
    {"tw_store_matrix",
     R"(__device__ inline void tw_store_matrix(char* memory, u32 offset, u32 pitch, TwSums c) {
  float* own = reinterpret_cast<float*>(memory) + offset + threadIdx.x % 32 / 4 * pitch + threadIdx.x % 4 * 2;
  for (int i = 0; i < 4; ++i) {
    *reinterpret_cast<float2*>(own + i % 2 * 8 * pitch + i / 2 * 8) = make_float2(c.s[2 * i], c.s[2 * i + 1]);
  }
})"},
});

constexpr auto kHipHelpers = std::to_array<Helper>({
    {"tw_from_half",
     "__device__ inline float tw_from_half(u32 word) { return __builtin_bit_cast(_Float16, "
     "u16(word)); }"},
    {"tw_half",
     "__device__ inline u32 tw_half(float x) { return __builtin_bit_cast(u16, _Float16(x)); }"},
    {"tw_pair_fma", R"(__device__ inline u32 tw_pair_fma(u32 a, u32 b, u32 c) {
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(u32, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b) + __builtin_bit_cast(Pair, c));
})"},
    {"tw_dot_bytes", R"(__device__ inline int tw_dot_bytes(u32 a, u32 b, int c) {
  return amd_mixed_dot(make_char4(a, a >> 8, a >> 16, a >> 24), make_char4(b, b >> 8, b >> 16, b >> 24), c, false);
})"},
    {"tw_shuffle",
     "__device__ inline u32 tw_shuffle(u32 x, int bits) { return __shfl_xor(x, bits); }"},
});

std::string_view cpp_type(DType type) {
  switch (type) {
    case DType::boolean: return "bool";
    case kPair:
    case DType::u32: return "u32";
    case DType::i32: return "int";
    case DType::u64: return "u64";
    case DType::i64: return "i64";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default: return "auto";
  }
}

std::string_view piece_type(uint64_t bytes) {
  constexpr std::array<std::string_view, 5> kNames = {"u8", "u16", "u32", "uint2", "uint4"};
  return kNames.at(std::countr_zero(bytes));
}

std::string float_pattern(Op op, bool is_single) {
  const auto call = [&](std::string_view function, std::string_view arguments = "{0}") {
    return text("{}{}({})", function, is_single ? "f" : "", arguments);
  };
  switch (op) {
    case Op::negate: return "-{0}";
    case Op::abs: return call("fabs");
    case Op::sqrt: return call("sqrt");
    case Op::exp: return call("exp");
    case Op::log: return call("log");
    case Op::tanh: return call("tanh");
    case Op::erf: return call("erf");
    case Op::sigmoid: return "1 / (1 + " + call("exp", "-{0}") + ")";
    case Op::floor: return call("floor");
    case Op::round: return call("rint");
    case Op::sin: return call("sin");
    case Op::cos: return call("cos");
    case Op::atan: return call("atan");
    case Op::remainder: return call("fmod", "{0}, {1}");
    case Op::add: return "{0} + {1}";
    case Op::subtract: return "{0} - {1}";
    case Op::multiply: return "{0} * {1}";
    case Op::divide: return "{0} / {1}";
    case Op::power: return call("pow", "{0}, {1}");
    case Op::minimum: return "tw_keep_nan({0}, {1}, " + call("fmin", "{0}, {1}") + ")";
    case Op::maximum: return "tw_keep_nan({0}, {1}, " + call("fmax", "{0}, {1}") + ")";
    case Op::equal: return "{0} == {1}";
    case Op::less: return "{0} < {1}";
    case Op::less_equal: return "{0} <= {1}";
    default: fail("internal error: C++ has no operation {} on floats", static_cast<int>(op));
  }
}

// Signed integers wrap by way of their unsigned twins.
std::string integer_pattern(Op op, DType type) {
  const std::string bits = size_of(type) == 8 ? "u64({0})" : "u32({0})";
  switch (op) {
    case Op::negate: return "0 - " + bits;
    case Op::abs: return is_signed_integer(type) ? "{0} < 0 ? 0 - " + bits + " : {0}" : "{0}";
    case Op::add: return bits + " + {1}";
    case Op::subtract: return bits + " - {1}";
    case Op::multiply: return bits + " * {1}";
    case Op::divide: return "tw_divide({0}, {1})";
    case Op::power: return "tw_power({0}, {1})";
    case Op::minimum: return "{0} < {1} ? {0} : {1}";
    case Op::maximum: return "{0} < {1} ? {1} : {0}";
    case Op::shift_left: return bits + " << {1}";
    case Op::shift_right: return "{0} >> {1}";
    case Op::bit_and: return "{0} & {1}";
    case Op::bit_or: return "{0} | {1}";
    case Op::bit_xor: return "{0} ^ {1}";
    default: return float_pattern(op, true);
  }
}

// From an unsigned integer of the same size.
std::string from_bits(DType type, const std::string& bits) {
  if (is_float(type) && type != kPair)
    return text(type == DType::f32 ? "__uint_as_float({})" : "__longlong_as_double({})", bits);
  return text("{}({})", cpp_type(type), bits);
}

std::string to_bits(DType type, const std::string& value) {
  if (type == DType::f32) return text("__float_as_uint({})", value);
  return text(type == DType::f64 ? "u64(__double_as_longlong({}))" : "u64({})", value);
}

class CppPrinter : Printer {
 public:
  CppPrinter(const Kernel& kernel, Vendor vendor)
      : Printer(kernel), is_cuda_(vendor == Vendor::cuda) {}

  std::string print() {
    const std::string statements = body();
    std::string source =
        is_cuda_ ? "" : "#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif\n";
    source +=
        "using u8 = unsigned char;\nusing u16 = unsigned short;\nusing u32 = unsigned;\nusing u64 "
        "= unsigned long long;\nusing i64 = long long;\n";
    source +=
        helpers_for(statements, kCommonHelpers) +
        helpers_for(statements, is_cuda_ ? std::span<const Helper>(kCudaHelpers) : kHipHelpers);
    source += "struct Arguments {";
    for (size_t word = 0; word < kRangeWords + kernel_.uniform_sources.size(); ++word)
      source += text(" u32 w{};", word);
    source += text(
        " }};\nextern \"C\" __global__ void __launch_bounds__({}{}) {}(const Arguments arguments",
        kernel_.threads, is_cuda_ && kernel_.resident > 1 ? text(", {}", kernel_.resident) : "",
        kernel_.name);
    std::string shared = "  extern __shared__ uint4 shared[];\n";
    for (int64_t i = 0, offset = 0; const MemoryUse& memory : kernel_.memories) {
      if (memory.role == Role::shared) {
        shared += text("  char* const m{} = reinterpret_cast<char*>(shared) + {};\n", i++, offset);
        offset += memory.shared_bytes;
      } else {
        source +=
            text(", {}char* __restrict__ m{}", memory.role == Role::output ? "" : "const ", i++);
      }
    }
    source +=
        ") {\n  const u32 workgroup = blockIdx.y * gridDim.x + blockIdx.x + arguments.w1;\n  if "
        "(workgroup >= "
        "arguments.w0) return;\n";
    return source + (kernel_.shared_bytes() > 0 ? shared : "") + statements + "}\n";
  }

 private:
  // A constant that is added to an index of workgroup memory should become the instruction's own
  // offset. Where NVRTC knows the bits of the rest, it spends two instructions on each load
  // instead.
  std::string piece(const Statement& statement, std::string_view qualifier) const {
    const std::string pointer = text("reinterpret_cast<{}{}*>(m{})", qualifier,
                                     piece_type(statement.immediate), statement.memory);
    const Statement& index = kernel_.statements[statement.arguments[0]];
    if (is_cuda_ && kernel_.memories[statement.memory].role == MemoryUse::Role::shared &&
        index.kind == Kind::apply && index.op == Op::add &&
        kernel_.statements[index.arguments[1]].kind == Kind::literal)
      return text("({} + tw_opaque({}))[{}]", pointer, name(index, 0), name(index, 1));
    return text("{}[{}]", pointer, name(statement, 0));
  }

  std::string store(const Statement& statement) const {
    std::vector<std::string> words;
    for (size_t i = 1; i < statement.arguments.size(); ++i) words.push_back(name(statement, i));
    return text("{} = {};", piece(statement, ""),
                words.size() == 1
                    ? words[0]
                    : text("make_{}({})", piece_type(statement.immediate), join(words)));
  }

  std::string operation(const Statement& statement) const {
    if (statement.op == Op::select) return "{0} ? {1} : {2}";
    const DType operand = type(statement, 0);
    return is_float(operand) ? float_pattern(statement.op, operand == DType::f32)
                             : integer_pattern(statement.op, operand);
  }

  std::string conversion(const Statement& statement) const {
    const DType to = statement.type;
    if (is_float(to) || !is_float(type(statement, 0)))
      return text("{}({})", cpp_type(to), name(statement, 0));
    return text("tw_saturate({}, {})", name(statement, 0),
                from_bits(to, text("{:#x}ull", number_bits(lowest_value(to), to))));
  }

  std::string expression(const Statement& statement) override {
    const bool is_single = statement.type == DType::f32;
    switch (statement.kind) {
      case Kind::literal:
        return from_bits(statement.type, text("{}{}", statement.immediate,
                                              size_of(statement.type) == 8 ? "ull" : "u"));
      case Kind::uniform: return text("arguments.w{}", statement.immediate);
      case Kind::thread: return "threadIdx.x";
      case Kind::workgroup: return "workgroup";
      case Kind::subgroup_size: return is_cuda_ ? "32u" : "u32(warpSize)";
      case Kind::part: return text("{}.{}", name(statement, 0), "xyzw"[statement.immediate]);
      case Kind::apply: return fill(operation(statement), statement);
      case Kind::rounded_quotient:
      case Kind::quotient: return fill("{0} / {1}", statement);
      case Kind::remainder: return fill("{0} % {1}", statement);
      case Kind::shift_left: return fill("{0} << ({1} & 31)", statement);
      case Kind::shift_right: return fill("{0} >> ({1} & 31)", statement);
      case Kind::multiply_add:
        if (statement.type == kPair) return fill("tw_pair_fma({0}, {1}, {2})", statement);
        return fill(is_single ? "fmaf({0}, {1}, {2})" : "fma({0}, {1}, {2})", statement);
      case Kind::dot_bytes: return fill("tw_dot_bytes({0}, {1}, {2})", statement);
      case Kind::larger: return fill(is_single ? "fmaxf({0}, {1})" : "fmax({0}, {1})", statement);
      case Kind::logical_not: return fill("!{0}", statement);
      case Kind::convert: return conversion(statement);
      case Kind::bitcast:
        return from_bits(statement.type, to_bits(type(statement, 0), name(statement, 0)));
      case Kind::join:
        if (statement.type == kPair) return fill("tw_half({0}) | tw_half({1}) << 16", statement);
        return from_bits(statement.type, fill("u64({1}) << 32 | {0}", statement));
      case Kind::low:
        if (type(statement, 0) == kPair) return fill("tw_from_half({0})", statement);
        return to_bits(type(statement, 0), name(statement, 0));
      case Kind::high:
        if (type(statement, 0) == kPair) return fill("tw_from_half({0} >> 16)", statement);
        return to_bits(type(statement, 0), name(statement, 0)) + " >> 32";
      case Kind::pair_sum: return fill("tw_from_half({0}) + tw_from_half({0} >> 16)", statement);
      case Kind::from_half: return fill("tw_from_half({0})", statement);
      case Kind::to_half: return fill("tw_half({0})", statement);
      case Kind::shuffle_xor:
        return text("tw_shuffle({}, {})", name(statement, 0), statement.immediate);
      case Kind::load: return piece(statement, "const ");
      case Kind::store: return store(statement);
      case Kind::store_masked:
        return text("tw_store_masked(reinterpret_cast<u32*>(m{}) + {});", statement.memory,
                    fill("{0}, {1}, {2}", statement));
      case Kind::matrix_zero: return "TwSums()";
      case Kind::matrix_load:
        return text("tw_load_matrix(m{}, {}, {}, {})", statement.memory,
                    fill("{0}, {1}", statement), (statement.immediate & kRightFactor) != 0,
                    (statement.immediate & kColumnMajor) != 0);
      case Kind::matrix_multiply_add:
        return fill(kernel_.matrices.factors == DType::i8 ? "tw_multiply_bytes({0}, {1}, {2})"
                                                          : "tw_multiply_add({0}, {1}, {2})",
                    statement);
      case Kind::matrix_store:
        return text("tw_store_matrix(m{}, {});", statement.memory,
                    fill("{0}, {1}, {2}", statement));
      case Kind::barrier: return "__syncthreads();";
      default: fail("internal error: C++ has no statement {}", static_cast<int>(statement.kind));
    }
  }

  std::string declaration(const Statement& statement, const std::string& name) override {
    const bool varies = statement.kind == Kind::variable || statement.kind == Kind::loop;
    const bool is_vector = statement.kind == Kind::load && statement.immediate > 4;
    return text("{}{} {}", varies ? "" : "const ",
                is_vector ? piece_type(statement.immediate) : cpp_type(statement.type), name);
  }

  // Generators unroll what should be unrolled.
  std::string_view before_loop() const override { return "#pragma unroll 1"; }

  bool is_cuda_;
};

}  // namespace

std::string print_cpp(const Kernel& kernel, Vendor vendor) {
  return CppPrinter(kernel, vendor).print();
}

}  // namespace tilewright::gpu
