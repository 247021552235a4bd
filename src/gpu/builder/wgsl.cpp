#include "gpu/builder/wgsl.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/text.h"

namespace tilewright::gpu {

namespace {

using Role = MemoryUse::Role;

std::string_view type_name(DType type) {
  switch (type) {
    case DType::boolean: return "bool";
    case DType::u32: return "u32";
    case DType::i32: return "i32";
    case DType::f32: return "f32";
    case kPair: return "vec2h";
    case DType::u64:
    case DType::i64: return "vec2u";
    default: fail("WGSL has no {}", type);
  }
}

std::string_view piece_type(int bytes) {
  if (bytes <= 4) return "u32";
  return bytes == 8 ? "vec2u" : "vec4u";
}

std::string_view float_pattern(Op op) {
  switch (op) {
    case Op::negate: return "-{0}";
    case Op::abs: return "abs({0})";
    case Op::sqrt: return "sqrt({0})";
    case Op::exp: return "tw_keep_nan({0}, {0}, exp({0}))";
    case Op::log: return "tw_log({0})";
    case Op::tanh: return "tw_tanh({0})";
    case Op::erf: return "tw_erf({0})";
    case Op::sigmoid: return "tw_sigmoid({0})";
    case Op::floor: return "floor({0})";
    case Op::round: return "round({0})";
    case Op::sin: return "tw_sine({0}, 0u)";
    case Op::cos: return "tw_sine({0}, 1u)";
    case Op::atan: return "tw_atan({0})";
    case Op::remainder: return "tw_remainder({0}, {1})";
    case Op::add: return "{0} + {1}";
    case Op::subtract: return "{0} - {1}";
    case Op::multiply: return "{0} * {1}";
    case Op::divide: return "{0} / {1}";
    case Op::power: return "tw_pow({0}, {1})";
    case Op::minimum: return "tw_keep_nan({0}, {1}, min({0}, {1}))";
    case Op::maximum: return "tw_keep_nan({0}, {1}, max({0}, {1}))";
    case Op::equal: return "tw_ordered({0}, {1}) & ({0} == {1})";
    case Op::less: return "tw_ordered({0}, {1}) & ({0} < {1})";
    case Op::less_equal: return "tw_ordered({0}, {1}) & ({0} <= {1})";
    default: fail("internal error: WGSL has no operation {} on floats", static_cast<int>(op));
  }
}

std::string_view word_pattern(Op op, bool is_signed) {
  switch (op) {
    case Op::negate: return is_signed ? "-{0}" : "0u - {0}";
    case Op::divide:
      return is_signed ? "select({0} / {1}, 0i, {1} == 0i)" : "select({0} / {1}, 0u, {1} == 0u)";
    case Op::power: return is_signed ? "tw_pow_i32({0}, {1})" : "tw_pow_u32({0}, {1})";
    case Op::minimum: return "min({0}, {1})";
    case Op::maximum: return "max({0}, {1})";
    case Op::shift_left: return "{0} << u32({1})";
    case Op::shift_right: return "{0} >> u32({1})";
    case Op::bit_and: return "{0} & {1}";
    case Op::bit_or: return "{0} | {1}";
    case Op::bit_xor: return "{0} ^ {1}";
    case Op::equal: return "{0} == {1}";
    case Op::less: return "{0} < {1}";
    case Op::less_equal: return "{0} <= {1}";
    default: return float_pattern(op);
  }
}

std::string_view long_pattern(Op op, bool is_signed) {
  switch (op) {
    case Op::negate: return "tw_sub64(vec2u(), {0})";
    case Op::abs: return is_signed ? "tw_abs64({0})" : "{0}";
    case Op::add: return "tw_add64({0}, {1})";
    case Op::subtract: return "tw_sub64({0}, {1})";
    case Op::multiply: return "tw_mul64({0}, {1})";
    case Op::divide: return is_signed ? "tw_div_i64({0}, {1})" : "tw_div_u64({0}, {1})";
    case Op::power: return is_signed ? "tw_pow_i64({0}, {1})" : "tw_pow_u64({0}, {1})";
    case Op::minimum:
      return is_signed ? "select({1}, {0}, tw_less_i64({0}, {1}))"
                       : "select({1}, {0}, tw_less_u64({0}, {1}))";
    case Op::maximum:
      return is_signed ? "select({0}, {1}, tw_less_i64({0}, {1}))"
                       : "select({0}, {1}, tw_less_u64({0}, {1}))";
    case Op::shift_left: return "tw_shift_left64({0}, {1}.x)";
    case Op::shift_right:
      return is_signed ? "tw_shift_right64({0}, {1}.x, u32(i32({0}.y) >> 31u))"
                       : "tw_shift_right64({0}, {1}.x, 0u)";
    case Op::equal: return "all({0} == {1})";
    case Op::less: return is_signed ? "tw_less_i64({0}, {1})" : "tw_less_u64({0}, {1})";
    case Op::less_equal: return is_signed ? "!tw_less_i64({1}, {0})" : "!tw_less_u64({1}, {0})";
    default: return word_pattern(op, is_signed);
  }
}

std::string conversion_pattern(DType from, DType to) {
  const auto tag = [](DType type) {
    return text("{}{}", is_signed_integer(type) ? "i" : "u", 8 * size_of(type));
  };
  if (from == DType::f32) return text("tw_{}_of({{0}})", tag(to));
  if (size_of(from) == 8) {
    if (to == DType::f32) return text("tw_float_of_{}({{0}})", tag(from));
    return size_of(to) == 8 ? "{0}" : text("{}({{0}}.x)", type_name(to));
  }
  if (size_of(to) == 8)
    return from == DType::i32 ? "bitcast<vec2u>(vec2i({0}, {0} >> 31u))" : "vec2u(u32({0}), 0u)";
  return text("{}({{0}})", type_name(to));
}

std::string literal(DType type, uint64_t bits) {
  const auto word = static_cast<uint32_t>(bits);
  switch (type) {
    case DType::boolean: return bits != 0 ? "true" : "false";
    case DType::u32: return text("{}u", word);
    case DType::i32: return text("i32({})", static_cast<int32_t>(word));
    case DType::f32:
      // An infinity in a constant expression is an error, and a call is not a constant expression.
      if (word == 0) return "0f";
      return std::isfinite(std::bit_cast<float>(word))
                 ? text("({:.9e}f)", std::bit_cast<float>(word))
                 : text("tw_bits({:#x}u)", word);
    default: return text("{}({}u, {}u)", type_name(type), word, bits >> 32);
  }
}

class WgslPrinter : Printer {
 public:
  WgslPrinter(const Kernel& kernel, const WgslOptions& options)
      : Printer(kernel), options_(options) {}

  std::string print() {
    const std::string statements = body(true);
    std::string source = kernel_.uses_subgroups && options_.directives ? "enable subgroups;\n" : "";
    if (kernel_.matrices || std::ranges::count(kernel_.statements, kPair, &Statement::type))
      source += "enable f16;\n";
    if (kernel_.matrices) {
      // Each subgroup works at offsets of its own.
      source +=
          "enable chromium_experimental_subgroup_matrix;\ndiagnostic(off, "
          "chromium.subgroup_matrix_uniformity);\n";
    }
    source += "struct Arguments {";
    for (size_t word = 0; word < kRangeWords + kernel_.uniform_sources.size(); ++word)
      source += text(" w{}: u32,", word);
    source += " }\n@group(0) @binding(0) var<uniform> arguments: Arguments;\n";
    for (int memory = 0, binding = 1; memory < std::ssize(kernel_.memories); ++memory)
      source += declare(memory, binding);
    source += helpers_for(statements, wgsl_helpers());
    source += text(
        "@compute @workgroup_size({})\nfn main(@builtin(workgroup_id) place: vec3u, "
        "@builtin(num_workgroups) grid: vec3u,\n",
        kernel_.threads);
    // Lanes need not follow the local index, so a kernel that shuffles numbers its threads by lane.
    source += kernel_.uses_subgroups
                  ? "    @builtin(subgroup_id) team: u32, @builtin(subgroup_size) lanes: u32,\n"
                    "    @builtin(subgroup_invocation_id) lane: u32) {\n  let thread = team * "
                    "lanes + lane;\n"
                  : "    @builtin(local_invocation_index) thread: u32) {\n";
    source +=
        "  let workgroup_number = place.y * grid.x + place.x + arguments.w1;\n  if "
        "(workgroup_number >= "
        "arguments.w0) { return; }\n";
    return source + statements + "}\n";
  }

 private:
  const MemoryUse& use(int memory) const { return kernel_.memories[memory]; }
  bool is_atomic(int memory) const { return use(memory).narrowest_store < 4 && !use(memory).owned; }

  // Storing to one component of a vector may rewrite the others. So memory that threads share is
  // declared by its narrowest store, and the rest by its widest access.
  int element_bytes(int memory) const {
    const MemoryUse& used = use(memory);
    if (is_float(used.matrix_elements)) return 4;
    return used.role == Role::shared || (used.role == Role::output && !used.owned)
               ? std::max(std::min(used.narrowest_store, used.widest), 4)
               : used.widest;
  }

  int windows(int memory) const {
    if (options_.windows.empty() || use(memory).role == Role::shared) return 1;
    const auto before = std::span(kernel_.memories).first(memory);
    return options_.windows[memory - std::ranges::count(before, Role::shared, &MemoryUse::role)];
  }

  std::string declare(int memory, int& binding) const {
    const int bytes = element_bytes(memory);
    if (use(memory).holds_pairs)
      return text("var<workgroup> m{}: array<mat2x4h, {}>;\n", memory,
                  use(memory).shared_bytes / kWgslWidestElement);
    if (const DType type = use(memory).matrix_elements; is_float(type)) {
      return text("var<workgroup> m{}: array<f{}, {}>;\n", memory, 8 * size_of(type),
                  use(memory).shared_bytes / size_of(type));
    }
    const std::string_view element = is_atomic(memory) ? "atomic<u32>" : piece_type(bytes);
    if (use(memory).role == Role::shared)
      return text("var<workgroup> m{}: array<{}, {}>;\n", memory, element,
                  use(memory).shared_bytes / bytes);
    std::string source;
    for (int window = 0; window < windows(memory); ++window) {
      source += text("@group(0) @binding({}) var<storage, {}> {}: array<{}>;\n", binding++,
                     use(memory).role == Role::output ? "read_write" : "read",
                     array_name(memory, window), element);
    }
    if (windows(memory) == 1 || use(memory).role == Role::output) return source;
    const auto read = [](const std::string& place) { return text("value = {};", place); };
    return source + text("fn read{0}(i: u32) -> {1} {{ var value: {1}; {2} return value; }}\n",
                         memory, element, at_element(memory, "i", read));
  }

  static std::string array_name(int memory, int window) {
    return window == 0 ? text("m{}", memory) : text("m{}_{}", memory, window);
  }

  // `action` on element `index`, in whichever window holds it.
  std::string at_element(int memory, const std::string& index,
                         const std::function<std::string(const std::string&)>& action) const {
    if (windows(memory) == 1) return action(text("m{}[{}]", memory, index));
    const int64_t length = options_.window_bytes / element_bytes(memory);
    std::string cases;
    for (int window = 0; window < windows(memory); ++window) {
      cases += text("{} {{ {} }} ", window == 0 ? "default" : text("case {}u", window),
                    action(text("{}[({}) % {}u]", array_name(memory, window), index, length)));
    }
    return text("switch (({}) / {}u) {{ {}}}", index, length, cases);
  }

  std::string element(int memory, const std::string& index) const {
    if (use(memory).matrix_elements == DType::f32)
      return text("bitcast<u32>(m{}[{}])", memory, index);
    return text(windows(memory) > 1 ? "read{}({})" : "m{}[{}]", memory, index);
  }

  std::string load(int memory, const std::string& index, int bytes) const {
    const int declared = element_bytes(memory);
    if (bytes == declared || use(memory).holds_pairs) return element(memory, index);
    if (bytes < 4) {
      return text("extractBits({}, ({} & {}u) * {}u, {}u)",
                  load(memory, text("({} >> {}u)", index, 3 - bytes), 4), index, 4 / bytes - 1,
                  8 * bytes, 8 * bytes);
    }
    std::vector<std::string> parts;
    if (bytes > declared) {
      for (int i = 0; i < bytes / declared; ++i)
        parts.push_back(element(memory, text("{} * {}u + {}u", index, bytes / declared, i)));
    } else {
      const int pieces = declared / bytes;
      for (int i = 0; i < bytes / 4; ++i) {
        parts.push_back(text("{}[({} & {}u) * {}u + {}u]",
                             element(memory, text("{} >> {}u", index, pieces / 2)), index,
                             pieces - 1, bytes / 4, i));
      }
    }
    return text("{}({})", piece_type(bytes), join(parts));
  }

  // Replaces the bits of `mask` in word number `index`.
  std::string store_word(int memory, const std::string& index, const std::string& word,
                         const std::string& mask) const {
    if (use(memory).matrix_elements == DType::f32)
      return text("m{}[{}] = bitcast<f32>({});", memory, index, word);
    if (use(memory).matrix_elements == DType::f16) {
      return text(
          "m{0}[({1}) * 2u] = bitcast<vec2h>({2}).x; m{0}[({1}) * 2u + 1u] = "
          "bitcast<vec2h>({2}).y;",
          memory, index, word);
    }
    const int words = element_bytes(memory) / 4;
    return at_element(
        memory, words == 1 ? index : text("({}) >> {}u", index, words / 2),
        [&](const std::string& place) {
          if (is_atomic(memory)) {
            return mask.empty() ? text("atomicStore(&{}, {});", place, word)
                                : text("atomicAnd(&{0}, ~({1})); atomicOr(&{0}, ({2}) & ({1}));",
                                       place, mask, word);
          }
          const std::string target =
              words == 1 ? place : text("{}[({}) & {}u]", place, index, words - 1);
          return mask.empty() ? text("{} = {};", target, word)
                              : text("{0} = ({0} & ~({1})) | (({2}) & ({1}));", target, mask, word);
        });
  }

  std::string store(const Statement& statement) const {
    const int memory = statement.memory;
    const auto bytes = static_cast<int>(statement.immediate);
    const std::string& index = name(statement, 0);
    if (bytes < 4) {
      const std::string shift = text("(({} & {}u) * {}u)", index, 4 / bytes - 1, 8 * bytes);
      return store_word(memory, text("{} >> {}u", index, 3 - bytes),
                        text("{} << {}", name(statement, 1), shift),
                        text("{}u << {}", (1 << 8 * bytes) - 1, shift));
    }
    std::vector<std::string> words;
    for (size_t i = 1; i < statement.arguments.size(); ++i) words.push_back(name(statement, i));
    if (use(memory).holds_pairs)
      return text("m{}[{}] = mat2x4h(vec4h({}, {}), vec4h({}, {}));", memory, index, words[0],
                  words[1], words[2], words[3]);
    if (bytes > 4 && bytes == element_bytes(memory)) {
      return at_element(memory, index, [&](const std::string& place) {
        return text("{} = {}({});", place, piece_type(bytes), join(words));
      });
    }
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = store_word(
          memory, bytes == 4 ? index : text("{} * {}u + {}u", index, bytes / 4, i), words[i], "");
    return join(words, " ");
  }

  // A matrix type names its columns first.
  std::string load_matrix(const Statement& statement) const {
    const MatrixShape& shape = kernel_.matrices;
    const bool is_right = (statement.immediate & kRightFactor) != 0;
    return text("subgroupMatrixLoad<subgroup_matrix_{}<f{}, {}, {}>, {}_major>(&m{}, {})",
                is_right ? "right" : "left", 8 * size_of(shape.factors),
                is_right ? shape.n : shape.k, is_right ? shape.k : shape.m,
                (statement.immediate & kColumnMajor) != 0 ? "col" : "row", statement.memory,
                fill("{0}, {1}", statement));
  }

  std::string_view operation(const Statement& statement) const {
    if (statement.op == Op::select) return "select({2}, {1}, {0})";
    const DType operand = type(statement, 0);
    if (is_float(operand)) {
      const bool cancels = statement.op == Op::subtract && name(statement, 0) == name(statement, 1);
      return cancels ? "tw_less_itself({0})" : float_pattern(statement.op);
    }
    return (size_of(operand) == 8 ? long_pattern : word_pattern)(statement.op,
                                                                 is_signed_integer(operand));
  }

  std::string expression(const Statement& statement) override {
    switch (statement.kind) {
      case Kind::literal: return literal(statement.type, statement.immediate);
      case Kind::uniform: return text("arguments.w{}", statement.immediate);
      case Kind::thread: return "thread";
      case Kind::workgroup: return "workgroup_number";
      case Kind::subgroup_size: return "lanes";
      case Kind::part:
        if (statement.type == kPair)
          return text("{}[{}].{}", name(statement, 0), statement.immediate / 2,
                      statement.immediate % 2 == 0 ? "xy" : "zw");
        return text("{}.{}", name(statement, 0), "xyzw"[statement.immediate]);
      case Kind::apply: return fill(operation(statement), statement);
      case Kind::rounded_quotient:
        return fill(name(statement, 0) == name(statement, 1) ? "tw_over_itself({0})"
                                                             : "tw_quotient({0}, {1})",
                    statement);
      case Kind::quotient: return fill("{0} / {1}", statement);
      case Kind::remainder: return fill("{0} % {1}", statement);
      case Kind::shift_left: return fill("{0} << {1}", statement);
      case Kind::shift_right: return fill("{0} >> {1}", statement);
      case Kind::multiply_add: return fill("fma({0}, {1}, {2})", statement);
      case Kind::dot_bytes: return fill("dot4I8Packed({0}, {1}) + {2}", statement);
      case Kind::larger: return fill("max({0}, {1})", statement);
      case Kind::logical_not: return fill("!{0}", statement);
      case Kind::convert:
        return fill(conversion_pattern(type(statement, 0), statement.type), statement);
      case Kind::bitcast:
        // Naga, the compiler of wgpu and Firefox, has no bitcast between a word and a pair.
        if (statement.type == kPair) return fill("vec2h(unpack2x16float({0}))", statement);
        return text("bitcast<{}>({})", type_name(statement.type), name(statement, 0));
      case Kind::join:
        return fill(statement.type == kPair ? "vec2h(vec2f({0}, {1}))" : "vec2u({0}, {1})",
                    statement);
      case Kind::low: return fill(type(statement, 0) == kPair ? "f32({0}.x)" : "{0}.x", statement);
      case Kind::high: return fill(type(statement, 0) == kPair ? "f32({0}.y)" : "{0}.y", statement);
      case Kind::pair_sum: return fill("f32({0}.x + {0}.y)", statement);
      case Kind::from_half: return fill("unpack2x16float({0}).x", statement);
      case Kind::to_half: return fill("tw_half({0})", statement);
      case Kind::shuffle_xor:
        return text("subgroupShuffleXor({}, {}u)", name(statement, 0), statement.immediate);
      case Kind::load:
        return load(statement.memory, name(statement, 0), static_cast<int>(statement.immediate));
      case Kind::store: return store(statement);
      case Kind::store_masked:
        return store_word(statement.memory, name(statement, 0), name(statement, 1),
                          name(statement, 2));
      case Kind::matrix_zero:
        return text("subgroup_matrix_result<f32, {}, {}>()", kernel_.matrices.n,
                    kernel_.matrices.m);
      case Kind::matrix_load: return load_matrix(statement);
      case Kind::matrix_multiply_add:
        return fill("subgroupMatrixMultiplyAccumulate({0}, {1}, {2})", statement);
      case Kind::matrix_store:
        return text("subgroupMatrixStore<row_major>(&m{}, {});", statement.memory,
                    fill("{0}, {2}, {1}", statement));
      case Kind::barrier: return "workgroupBarrier();";
      default: fail("internal error: WGSL has no statement {}", static_cast<int>(statement.kind));
    }
  }

  std::string declaration(const Statement& statement, const std::string& name) override {
    return (statement.kind == Kind::variable || statement.kind == Kind::loop ? "var " : "let ") +
           name;
  }

  const WgslOptions& options_;
};

}  // namespace

std::string print_wgsl(const Kernel& kernel, const WgslOptions& options) {
  return WgslPrinter(kernel, options).print();
}

}  // namespace tilewright::gpu
