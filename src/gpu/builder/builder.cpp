#include "gpu/builder/builder.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright::gpu {

namespace {

// The type that values are combined in. A 32-bit index widens to meet a 64-bit one.
Val leader(std::initializer_list<Val> values) {
  Val found;
  for (const Val& value : values) {
    if (!value.is_known() && (found.is_known() || value.type == DType::u64)) found = value;
  }
  expect(!found.is_known(), "a value that is not a known number");
  return found;
}

Val combine(Statement statement, std::initializer_list<Val> values) {
  const Val first = leader(values);
  for (const Val& value : values)
    statement.arguments.push_back(first.builder->statement_of(value, first.type));
  statement.type =
      statement.kind == Kind::apply && is_comparison(statement.op) ? DType::boolean : first.type;
  return first.builder->add(std::move(statement));
}

Val transform(Kind kind, Val value, DType type, uint64_t immediate = 0) {
  return leader({value}).builder->add({kind, type, {static_cast<int>(value.number)}, immediate});
}

Val shift(Kind kind, Val value, Val bits) {
  if (bits.is(0) || value.is(0)) return value;
  if (value.is_known() && bits.is_known())
    return kind == Kind::shift_left ? value.number << bits.number : value.number >> bits.number;
  Builder& builder = *leader({value, bits}).builder;
  return builder.add({kind,
                      value.type,
                      {builder.statement_of(value, value.type),
                       builder.statement_of(convert(bits, DType::u32), DType::u32)}});
}

bool is_known_power(Val value) {
  return value.is_known() && std::has_single_bit(static_cast<uint64_t>(value.number));
}

int64_t fold(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::minimum: return std::min(a, b);
    case Op::maximum: return std::max(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::equal: return a == b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: fail("internal error: operation {} on two known numbers", static_cast<int>(op));
  }
}

}  // namespace

Val apply(Op op, const Val& a) { return combine({.kind = Kind::apply, .op = op}, {a}); }

Val apply(Op op, const Val& a, const Val& b) {
  if (a.is_known() && b.is_known()) return fold(op, a.number, b.number);
  if (op == Op::add || op == Op::bit_or) {
    if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  }
  return combine({.kind = Kind::apply, .op = op}, {a, b});
}

Val select(const Val& condition, const Val& if_true, const Val& if_false) {
  if (condition.is_known()) return condition.is(0) ? if_false : if_true;
  Builder& builder = *condition.builder;
  const DType type =
      if_true.is_known() && if_false.is_known() ? DType::u32 : leader({if_true, if_false}).type;
  return builder.add({Kind::apply,
                      type,
                      {builder.statement_of(condition, DType::boolean),
                       builder.statement_of(if_true, type), builder.statement_of(if_false, type)},
                      0,
                      Op::select});
}

Val operator+(const Val& a, const Val& b) { return apply(Op::add, a, b); }
Val operator-(const Val& a, const Val& b) { return b.is(0) ? a : apply(Op::subtract, a, b); }

Val operator*(const Val& a, const Val& b) {
  if (a.is(0) || b.is(1)) return a;
  if (b.is(0) || a.is(1)) return b;
  return apply(Op::multiply, a, b);
}

Val operator/(const Val& a, const Val& b) {
  if (is_float(a.type) || is_float(b.type)) return apply(Op::divide, a, b);
  if (a.is(0)) return a;
  if (a.is_known() && b.is_known()) return a.number / b.number;
  if (b.is_known()) {
    // A compiler must allow for overflow, and so cannot cancel these itself.
    if (const auto factor = a.builder->multiple_of(a, b.number)) return *factor;
  }
  return is_known_power(b) ? a >> log2_of(b.number) : combine({Kind::quotient}, {a, b});
}

Val operator%(const Val& a, const Val& b) {
  if (a.is(0) || b.is(1)) return 0;
  if (a.is_known() && b.is_known()) return a.number % b.number;
  return is_known_power(b) ? a & (b - 1) : combine({Kind::remainder}, {a, b});
}

Val operator<<(const Val& a, const Val& bits) { return shift(Kind::shift_left, a, bits); }
Val operator>>(const Val& a, const Val& bits) { return shift(Kind::shift_right, a, bits); }

Val operator&(const Val& a, const Val& b) { return apply(Op::bit_and, a, b); }
Val operator|(const Val& a, const Val& b) { return apply(Op::bit_or, a, b); }
Val operator^(const Val& a, const Val& b) { return apply(Op::bit_xor, a, b); }
Val operator<(const Val& a, const Val& b) { return apply(Op::less, a, b); }
Val operator<=(const Val& a, const Val& b) { return apply(Op::less_equal, a, b); }
Val equal(const Val& a, const Val& b) { return apply(Op::equal, a, b); }
Val min(const Val& a, const Val& b) { return apply(Op::minimum, a, b); }
Val max(const Val& a, const Val& b) { return apply(Op::maximum, a, b); }

Val operator&&(const Val& a, const Val& b) {
  if (a.is_known()) return a.is(0) ? a : b;
  if (b.is_known()) return b.is(0) ? b : a;
  return a & b;
}

Val operator!(const Val& a) {
  return a.is_known() ? Val(a.is(0)) : combine({Kind::logical_not}, {a});
}

Val multiply_add(const Val& a, const Val& b, const Val& addend) {
  return combine({a.type == kMatrix ? Kind::matrix_multiply_add : Kind::multiply_add},
                 {a, b, addend});
}

Val dot_bytes(Val a, Val b, Val addend, bool has_instruction) {
  Builder& builder = *addend.builder;
  if (has_instruction) {
    return builder.add({Kind::dot_bytes,
                        DType::i32,
                        {builder.statement_of(a, DType::u32), builder.statement_of(b, DType::u32),
                         builder.statement_of(addend, DType::i32)}});
  }
  const auto byte_of = [](Val word, int place) {
    const Val raised = word << (24 - 8 * place);
    return raised.is_known() ? Val(static_cast<int32_t>(raised.number) >> 24)
                             : from_words({&raised, 1}, DType::i32) >> 24;
  };
  for (int place = 0; place < 4; ++place) addend = addend + byte_of(a, place) * byte_of(b, place);
  return addend;
}

Val pair_of(Val low, Val high) {
  Builder& builder = *leader({low, high}).builder;
  return builder.add(
      {Kind::join,
       kPair,
       {builder.statement_of(low, DType::f32), builder.statement_of(high, DType::f32)}});
}
Val half_of(Val pair, int place) {
  return transform(place == 0 ? Kind::low : Kind::high, pair, DType::f32);
}
Val pair_sum(Val pair) { return transform(Kind::pair_sum, pair, DType::f32); }

Val rounded_quotient(Val a, Val b) { return combine({Kind::rounded_quotient}, {a, b}); }
Val larger(Val a, Val b) { return combine({Kind::larger}, {a, b}); }
Val convert(const Val& a, DType type) {
  return a.is_known() || a.type == type ? a : transform(Kind::convert, a, type);
}
Val from_half(Val word) { return transform(Kind::from_half, word, DType::f32); }
Val to_half(Val value) { return transform(Kind::to_half, value, DType::u32); }

Val from_words(std::span<const Val> words, DType type) {
  if (size_of(type) <= 4)
    return type == DType::u32 ? words[0] : transform(Kind::bitcast, words[0], type);
  Builder& builder = *leader({words[0], words[1]}).builder;
  return builder.add(
      {Kind::join,
       type,
       {builder.statement_of(words[0], DType::u32), builder.statement_of(words[1], DType::u32)}});
}

Vals to_words(Val value) {
  if (size_of(value.type) == 8)
    return {transform(Kind::low, value, DType::u32), transform(Kind::high, value, DType::u32)};
  return {value.type == DType::u32 ? value : transform(Kind::bitcast, value, DType::u32)};
}

Variable::Variable(Val initial) : declaration_(transform(Kind::variable, initial, initial.type)) {}
Val Variable::get() const { return transform(Kind::current, declaration_, declaration_.type); }
void Variable::set(Val value) const { combine({Kind::assign}, {declaration_, value}); }

Vals Memory::load(Val index, int bytes) const {
  MemoryUse& use = builder_->use(number_);
  use.widest = std::max(use.widest, bytes);
  const Val piece = builder_->add({.kind = Kind::load,
                                   .arguments = {builder_->statement_of(index, index.type)},
                                   .immediate = static_cast<uint64_t>(bytes),
                                   .memory = number_});
  if (bytes <= 4) return {piece};
  Vals words;
  for (int word = 0; word < bytes / 4; ++word)
    words.push_back(transform(Kind::part, piece, DType::u32, word));
  return words;
}

void Memory::store(Val index, int bytes, std::span<const Val> words) const {
  MemoryUse& use = builder_->use(number_);
  use.widest = std::max(use.widest, bytes);
  use.narrowest_store = std::min(use.narrowest_store, bytes);
  Statement statement{.kind = Kind::store,
                      .arguments = {builder_->statement_of(index, index.type)},
                      .immediate = static_cast<uint64_t>(bytes),
                      .memory = number_};
  for (const Val& word : words)
    statement.arguments.push_back(builder_->statement_of(word, DType::u32));
  builder_->add(std::move(statement));
}

void Memory::store_masked(Val index, Val word, Val mask) const {
  builder_->use(number_).narrowest_store = 1;
  builder_->add({.kind = Kind::store_masked,
                 .arguments = {builder_->statement_of(index, index.type),
                               builder_->statement_of(word, DType::u32),
                               builder_->statement_of(mask, DType::u32)},
                 .memory = number_});
}

Vals Memory::load_pairs(Val index) const {
  builder_->use(number_).holds_pairs = true;
  const Val piece = builder_->add({.kind = Kind::load,
                                   .arguments = {builder_->statement_of(index, DType::u32)},
                                   .immediate = 16,
                                   .memory = number_});
  Vals pairs;
  for (int place = 0; place < 4; ++place)
    pairs.push_back(transform(Kind::part, piece, kPair, place));
  return pairs;
}

void Memory::store_pairs(Val index, std::span<const Val> pairs) const {
  builder_->use(number_).holds_pairs = true;
  Statement statement{.kind = Kind::store,
                      .arguments = {builder_->statement_of(index, DType::u32)},
                      .immediate = 16,
                      .memory = number_};
  for (const Val& pair : pairs) statement.arguments.push_back(builder_->statement_of(pair, kPair));
  builder_->add(std::move(statement));
}

Val Memory::load_matrix(Val offset, int pitch, uint64_t flags) const {
  builder_->use(number_).matrix_elements = builder_->matrices().factors;
  return builder_->add({.kind = Kind::matrix_load,
                        .type = kMatrix,
                        .arguments = {builder_->statement_of(offset, DType::u32),
                                      builder_->statement_of(pitch, DType::u32)},
                        .immediate = flags,
                        .memory = number_});
}

void Memory::store_matrix(Val offset, int pitch, Val sums) const {
  builder_->use(number_).matrix_elements = DType::f32;
  builder_->add({.kind = Kind::matrix_store,
                 .arguments = {builder_->statement_of(offset, DType::u32),
                               builder_->statement_of(pitch, DType::u32),
                               builder_->statement_of(sums, kMatrix)},
                 .memory = number_});
}

Builder::Builder(std::string name, DType index_type, std::span<const std::byte> arguments)
    : arguments_(arguments) {
  kernel_.name = std::move(name);
  kernel_.index_type = index_type;
}

Memory Builder::declare(const MemoryUse& use) {
  kernel_.memories.push_back(use);
  return {*this, static_cast<int>(kernel_.memories.size()) - 1};
}

Val Builder::add(Statement statement) {
  const Val value(this, static_cast<int>(kernel_.statements.size()), statement.type);
  if (statement.kind < Kind::shuffle_xor) {
    const auto [known, is_new] = in_scope_.try_emplace(
        {statement.kind, statement.type, statement.op, statement.immediate, statement.arguments},
        value.number);
    if (!is_new) return {this, known->second, value.type};
  } else if (statement.kind == Kind::branch || statement.kind == Kind::loop) {
    open_blocks_.push_back(value.number);
  } else if (statement.kind == Kind::end) {
    std::erase_if(in_scope_, [&](const auto& known) { return known.second > open_blocks_.back(); });
    open_blocks_.pop_back();
  }
  kernel_.statements.push_back(std::move(statement));
  return value;
}

int Builder::statement_of(Val value, DType type) {
  if (value.is_known()) value = literal(value.number, type);
  if (value.type == DType::u32 && type == DType::u64) value = convert(value, type);
  expect(value.type == type, "kernel values of one type");
  return static_cast<int>(value.number);
}

std::optional<Val> Builder::multiple_of(Val value, int64_t factor) {
  const Statement& product = kernel_.statements[value.number];
  if (product.kind != Kind::apply || product.op != Op::multiply) return std::nullopt;
  const Statement& second = kernel_.statements[product.arguments[1]];
  if (second.kind != Kind::literal || second.immediate % factor != 0) return std::nullopt;
  return Val(this, product.arguments[0], value.type) *
         (static_cast<int64_t>(second.immediate) / factor);
}

Val Builder::literal(const Number& number, DType type) {
  if (type == kPair) return pair_of(literal(number, DType::f32), literal(number, DType::f32));
  return add({Kind::literal, type, {}, number_bits(number, type)});
}

Val Builder::argument(const int64_t& field, DType type) {
  const auto offset =
      reinterpret_cast<uintptr_t>(&field) - reinterpret_cast<uintptr_t>(arguments_.data());
  expect(offset < arguments_.size(), "a field of the argument struct");
  return from_words(Vals{add({Kind::uniform, DType::u32, {}, offset / 4}),
                         add({Kind::uniform, DType::u32, {}, offset / 4 + 1})},
                    type);
}

Val Builder::shuffle_xor(Val value, int bits) {
  kernel_.uses_subgroups = true;
  Vals words = to_words(value);
  for (Val& word : words) word = transform(Kind::shuffle_xor, word, DType::u32, bits);
  return from_words(words, value.type);
}

void Builder::when(Val condition, const std::function<void()>& body) {
  if (condition.is(0)) return;
  if (!condition.is_known())
    add({Kind::branch, DType::boolean, {statement_of(condition, DType::boolean)}});
  body();
  if (!condition.is_known()) add({Kind::end});
}

void Builder::loop(Val begin, Val end, Val step, const std::function<void(Val)>& body) {
  const DType type = begin.is_known() && end.is_known() ? DType::u32 : leader({begin, end}).type;
  body(add({Kind::loop,
            type,
            {statement_of(begin, type), statement_of(end, type), statement_of(step, type)}}));
  add({Kind::end});
}

Kernel Builder::finish() && {
  std::vector<Statement>& statements = kernel_.statements;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    statement->live |= statement->kind >= Kind::assign;
    if (!statement->live) continue;
    for (const int argument : statement->arguments) statements[argument].live = true;
  }
  std::vector<int>& sources = kernel_.uniform_sources;
  for (Statement& statement : statements) {
    if (statement.kind != Kind::uniform || !statement.live) continue;
    const int source = static_cast<int>(statement.immediate);
    const auto position = std::ranges::find(sources, source) - sources.begin();
    if (position == std::ssize(sources)) sources.push_back(source);
    statement.immediate = position + kRangeWords;
  }
  return std::move(kernel_);
}

}  // namespace tilewright::gpu
