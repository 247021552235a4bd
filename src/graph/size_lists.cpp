#include "graph/size_lists.h"

#include <bit>
#include <cmath>

#include "core/limits.h"
#include "core/space.h"

namespace tilewright::graph {

namespace {

using Element = std::optional<Size>;

constexpr int64_t kLargest = int64_t{1} << kSizeBits;
// Marks the operation of a function on floats as one in f32.
constexpr int kSingle = 1 << 8;

// Each of these is exact or correctly rounded, so every device would give the same.
int64_t real_operation(int64_t first, int64_t second, int parameter) {
  const auto a = std::bit_cast<double>(first);
  const auto b = std::bit_cast<double>(second);
  double result = a;
  switch (static_cast<Op>(parameter % kSingle)) {
    case Op::negate: result = -a; break;
    case Op::abs: result = std::abs(a); break;
    case Op::sqrt: result = std::sqrt(a); break;
    case Op::floor: result = std::floor(a); break;
    case Op::add: result = a + b; break;
    case Op::subtract: result = a - b; break;
    case Op::multiply: result = a * b; break;
    case Op::divide: result = a / b; break;
    case Op::equal: return a == b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: break;
  }
  if (std::isnan(result)) result = NAN;
  return std::bit_cast<int64_t>(parameter >= kSingle ? double{static_cast<float>(result)} : result);
}

int64_t to_real(int64_t whole, int64_t /*unused*/, int /*parameter*/) {
  return std::bit_cast<int64_t>(static_cast<double>(whole));
}

// What is out of range gives a number that `within` then refuses.
int64_t to_whole(int64_t bits, int64_t /*unused*/, int /*parameter*/) {
  const auto real = std::bit_cast<double>(bits);
  return std::abs(real) < kLargest ? static_cast<int64_t>(real) : kLargest;
}

// Empty where the type would wrap it.
Element within(Size value, DType type) {
  const int64_t bound = size_of(type) < 8 ? int64_t{1} << (8 * size_of(type) - 1) : kLargest;
  return value < bound && value >= (is_signed_integer(type) ? -bound : 0) ? Element(value)
                                                                          : std::nullopt;
}

Size in_floats(Op op, DType type, Size a, Size b) {
  return Size::call(real_operation, a, b, static_cast<int>(op) + (type == DType::f32) * kSingle);
}

Element converted(Size value, DType from, DType to) {
  if (!is_float(to)) return within(is_float(from) ? Size::call(to_whole, value) : value, to);
  if (size_of(to) < 4 || (!is_float(from) && !within(value, DType::i64))) return std::nullopt;
  return in_floats(Op::cast, to, is_float(from) ? value : real_bits(value), 0);
}

Element on_floats(Op op, DType type, Size a, Size b) {
  const bool is_followed = op == Op::negate || op == Op::abs || op == Op::sqrt || op == Op::floor ||
                           (op >= Op::add && op <= Op::divide);
  if (is_comparison(op)) return in_floats(op, type, a, b) != 0;
  return is_followed ? Element(in_floats(op, type, a, b)) : std::nullopt;
}

Element on_integers(Op op, DType type, Size a, Size b) {
  if (type == DType::u64 && (a < 0 || b < 0)) return std::nullopt;
  switch (op) {
    case Op::negate: return within(-a, type);
    case Op::abs: return within(magnitude(a), type);
    case Op::add: return within(a + b, type);
    case Op::subtract: return within(a - b, type);
    case Op::multiply: return within(a * b, type);
    case Op::divide: return b == 0 ? Size(0) : within(a / b, type);
    case Op::minimum: return min(a, b);
    case Op::maximum: return max(a, b);
    case Op::equal: return a == b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: break;
  }
  if (a.is_open() || b.is_open() || op < Op::bit_and || op > Op::bit_xor) return std::nullopt;
  const int64_t x = a;
  const int64_t y = b;
  return within(op == Op::bit_and ? x & y : (op == Op::bit_or ? x | y : x ^ y), type);
}

class Interpreter {
 public:
  explicit Interpreter(const Graph& graph) : graph_(graph) {}

  // The step's output, in row-major order.
  std::optional<std::vector<Size>> run(const Step& step) const {
    if (step.primitive == Primitive(Copy{})) return load(step.inputs[0]);
    if (step.is<Gather>()) return gather(step);
    std::vector<Size> results(step.output.layout.count());
    if (const auto* reduce = std::get_if<Reduce>(&step.primitive)) {
      if (results.size() != 1 || reduce->shape.product() > kMaxListed) return std::nullopt;
      const auto terms = evaluate(step.prologue, std::vector<Size>(reduce->shape.product()));
      if (!terms || is_float(step.prologue.type())) return std::nullopt;
      Element total = terms->front();
      for (size_t i = 1; total && i < terms->size(); ++i)
        total = on_integers(reduce->combine, step.prologue.type(), *total, (*terms)[i]);
      if (!total) return std::nullopt;
      results[0] = *total;
    } else if (!step.is<Map>()) {
      return std::nullopt;
    }
    return evaluate(step.epilogue, std::move(results));
  }

 private:
  std::optional<std::vector<Size>> load(const Operand& operand) const {
    return graph_.sizes_in({nullptr, operand.slot, operand.dtype, operand.layout});
  }

  std::optional<std::vector<Size>> gather(const Step& step) const {
    const auto table = load(step.inputs[0]);
    const auto positions = load(step.inputs[1]);
    if (!table || !positions || std::ranges::any_of(*positions, &Size::is_open))
      return std::nullopt;
    const Dims shape = step.inputs[0].layout.shape;
    std::vector<Size> picked;
    for (int64_t outer = 0; outer < shape[0]; ++outer) {
      for (const int64_t given : *positions) {
        const int64_t row =
            std::clamp<int64_t>(given < 0 ? given + shape[1] : given, 0, shape[1] - 1);
        for (int64_t inner = 0; inner < shape[2]; ++inner)
          picked.push_back((*table)[(outer * shape[1] + row) * shape[2] + inner]);
      }
    }
    return picked;
  }

  static Element follow(const Formula& formula, const Instruction& instruction,
                        std::span<const Size> values) {
    if (instruction.op == Op::size) return formula.sizes[instruction.index];
    if (instruction.op == Op::constant) {
      const auto* bits = reinterpret_cast<const std::byte*>(&formula.constants[instruction.index]);
      const int64_t element = element_for(read_number(bits, instruction.type));
      return Size::holds(element) ? Element(element) : std::nullopt;
    }
    const auto& [first, second, third] = instruction.arguments;
    const DType type = formula.code[first].type;
    const Size a = values[first];
    if (instruction.op == Op::cast) return converted(a, type, instruction.type);
    if (instruction.op == Op::narrow)
      return converted(a, type, static_cast<DType>(instruction.index));
    if (instruction.op == Op::select) return values[a != 0 ? second : third];
    return (is_float(type) ? on_floats : on_integers)(
        instruction.op, type, a, arity(instruction.op) > 1 ? values[second] : Size(0));
  }

  std::optional<std::vector<Size>> evaluate(const Formula& formula,
                                            std::vector<Size> results) const {
    std::vector<std::vector<Size>> inputs;
    for (const Operand& operand : formula.operands) {
      auto elements = load(operand);
      if (!elements) return std::nullopt;
      inputs.push_back(std::move(*elements));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      std::vector<Size> values;
      for (const Instruction& instruction : formula.code) {
        Element value = results[i];
        if (instruction.op == Op::input) value = inputs[instruction.index][i];
        if (instruction.op > Op::result) value = follow(formula, instruction, values);
        if (!value) return std::nullopt;
        values.push_back(*value);
      }
      results[i] = values.back();
    }
    return results;
  }

  const Graph& graph_;
};

}  // namespace

std::optional<std::vector<Size>> interpret(const Graph& graph, std::span<const Step> steps,
                                           int64_t count) {
  std::vector<Size> elements(count);
  for (const Step& step : steps) {
    if (step.output.layout.is_open() ||
        (is_float(step.output.dtype) && size_of(step.output.dtype) < 4))
      return std::nullopt;
    const auto* reduce = std::get_if<Reduce>(&step.primitive);
    if (reduce && reduce->shape.product().settled().is_open()) return std::nullopt;
    const auto results = Interpreter(graph).run(step);
    if (!results) return std::nullopt;
    for (size_t i = 0; const int64_t place : places_of(step.output.layout))
      elements[place] = (*results)[i++];
  }
  return elements;
}

std::vector<int64_t> places_of(const Layout& layout) {
  const Space space{layout.shape, {layout.strides}};
  std::vector<int64_t> places(layout.count(), layout.offset);
  for (int64_t i = 0; int64_t& place : places) place += space.offset(0, i++);
  return places;
}

Size real_bits(Size whole) { return Size::call(to_real, whole); }

Number number_in(int64_t element, DType dtype) {
  return is_float(dtype) ? Number(std::bit_cast<double>(element)) : Number(element);
}

std::vector<std::byte> bytes_of(std::span<const int64_t> elements, DType dtype) {
  std::vector<std::byte> bytes;
  for (const int64_t element : elements) {
    const uint64_t bits = number_bits(number_in(element, dtype), dtype);
    std::ranges::copy(std::as_bytes(std::span(&bits, 1)).first(size_of(dtype)),
                      std::back_inserter(bytes));
  }
  return bytes;
}

int64_t element_for(const Number& number) {
  const auto* real = std::get_if<double>(&number);
  return real ? std::bit_cast<int64_t>(*real) : std::get<int64_t>(number);
}

}  // namespace tilewright::graph
