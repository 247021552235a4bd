#include "core/size_table.h"

#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "core/text.h"

namespace tilewright {

namespace {

using Operation = Size::Operation;
using Polynomial = std::map<std::vector<int64_t>, int64_t>;

// A longer polynomial, or one of a higher degree, becomes a factor in its own right.
constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxDegree = kMaxRank;

thread_local SizeTable::Writer* current_writer = nullptr;

// sum += coefficient * factors * other. False if that overflows or grows too long.
bool add_multiple(Polynomial& sum, const std::vector<int64_t>& factors, int64_t coefficient,
                  const Polynomial& other) {
  for (const auto& [others, weight] : other) {
    std::vector<int64_t> all = factors;
    for (const int64_t factor : others) all.insert(std::ranges::lower_bound(all, factor), factor);
    int64_t& total = sum[all];
    int64_t product = 0;
    if (all.size() > kMaxDegree || !multiply_exactly(coefficient, weight, product) ||
        !add_exactly(total, product, total))
      return false;
    if (total == 0) sum.erase(all);
  }
  return sum.size() <= kMaxTerms;
}

// Long division, by the terms of the highest degree. Empty unless it leaves nothing.
std::optional<Polynomial> exact_quotient(Polynomial rest, const Polynomial& divisor) {
  const auto leading = [](const Polynomial& polynomial) {
    auto best = polynomial.begin();
    for (auto term = best; term != polynomial.end(); ++term)
      best = term->first.size() > best->first.size() ? term : best;
    return std::pair(best->first, best->second);
  };
  const auto [lower, weight] = leading(divisor);
  Polynomial quotient;
  while (!rest.empty() && quotient.size() < kMaxTerms) {
    auto [factors, coefficient] = leading(rest);
    for (const int64_t factor : lower) {
      const auto found = std::ranges::find(factors, factor);
      if (found == factors.end()) return std::nullopt;
      factors.erase(found);
    }
    if (coefficient == INT64_MIN || coefficient % weight != 0 ||
        !add_multiple(rest, factors, -coefficient / weight, divisor) ||
        !quotient.emplace(factors, coefficient / weight).second)
      return std::nullopt;
  }
  return rest.empty() ? std::optional(quotient) : std::nullopt;
}

std::optional<int64_t> constant_of(const Polynomial& polynomial) {
  if (polynomial.empty()) return 0;
  const auto& [factors, coefficient] = *polynomial.rbegin();
  return factors.empty() ? std::optional(coefficient) : std::nullopt;
}

}  // namespace

Size SizeTable::at(size_t place) {
  Size size;
  size.bits_ = Size::kOpen * (int64_t{1} << 32) + static_cast<int64_t>(place);
  return size;
}

std::optional<int64_t> SizeTable::compute(const Entry& entry, int64_t a, int64_t b) {
  int64_t value = 0;
  switch (entry.operation) {
    case Operation::add: return add_exactly(a, b, value) ? std::optional(value) : std::nullopt;
    case Operation::subtract:
      return b != INT64_MIN && add_exactly(a, -b, value) ? std::optional(value) : std::nullopt;
    case Operation::multiply:
      return multiply_exactly(a, b, value) ? std::optional(value) : std::nullopt;
    case Operation::divide:
    case Operation::remainder:
      if (b == 0 || (a == INT64_MIN && b == -1)) return std::nullopt;
      return entry.operation == Operation::divide ? a / b : a % b;
    case Operation::equal: return a == b;
    case Operation::less: return a < b;
    case Operation::call: break;
  }
  return entry.function(a, b, entry.parameter);
}

std::optional<SizeValues> SizeTable::evaluate(std::span<const int64_t> symbols) const {
  SizeValues sizes;
  sizes.values_.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const std::optional<int64_t> value = entry.kind == Entry::Kind::symbol
                                             ? symbols[entry.parameter]
                                             : compute(entry, sizes(entry.a), sizes(entry.b));
    if (!value ||
        (entry.kind >= Entry::Kind::holds && *value != (entry.kind == Entry::Kind::holds)))
      return std::nullopt;
    sizes.values_.push_back(*value);
  }
  return sizes;
}

SizeTable::Writer::Writer(SizeTable& table)
    : table_(table), outer_(std::exchange(current_writer, this)) {}

SizeTable::Writer::~Writer() { current_writer = outer_; }

SizeTable::Writer& SizeTable::Writer::current() {
  expect(current_writer != nullptr, "open sizes only while a graph is built");
  return *current_writer;
}

// With no polynomial, it is a factor.
Size SizeTable::Writer::add(const Entry& entry, int64_t hint, Polynomial polynomial) {
  const size_t place = table_.entries_.size();
  if (polynomial.empty()) polynomial[{static_cast<int64_t>(place)}] = 1;
  table_.entries_.push_back(entry);
  hints_.values_.push_back(hint);
  polynomials_.push_back(std::move(polynomial));
  return at(place);
}

Size SizeTable::Writer::add_symbol(int64_t value) {
  return add({.kind = Entry::Kind::symbol, .parameter = symbols_++}, value, {});
}

Size SizeTable::Writer::settled(Size size) const {
  if (!size.is_open()) return size;
  const auto constant = constant_of(polynomials_[size.place()]);
  return constant ? Size(*constant) : size;
}

SizeTable::Writer::Polynomial SizeTable::Writer::polynomial_of(Size size) const {
  if (size.is_open()) return polynomials_[size.place()];
  Polynomial constant;
  if (size.bits_ != 0) constant[{}] = size.bits_;
  return constant;
}

std::optional<Polynomial> SizeTable::Writer::combined(const Entry& entry) const {
  Polynomial a = polynomial_of(entry.a);
  const Polynomial b = polynomial_of(entry.b);
  if (entry.operation <= Operation::subtract) {
    const int64_t sign = entry.operation == Operation::add ? 1 : -1;
    return add_multiple(a, {}, sign, b) ? std::optional(a) : std::nullopt;
  }
  if (entry.operation == Operation::multiply) {
    Polynomial product;
    for (const auto& [factors, coefficient] : a) {
      if (!add_multiple(product, factors, coefficient, b)) return std::nullopt;
    }
    return product;
  }
  if (entry.operation == Operation::call) return std::nullopt;
  const auto quotient = exact_quotient(std::move(a), b);
  return quotient && entry.operation == Operation::remainder ? Polynomial() : quotient;
}

// The entry's arguments are settled, and it does not overflow.
Size SizeTable::Writer::result_of(const Entry& entry) {
  const auto [found, is_new] =
      known_.try_emplace({-1 - static_cast<int64_t>(entry.operation), entry.a.bits_, entry.b.bits_,
                          reinterpret_cast<intptr_t>(entry.function), entry.parameter});
  if (!is_new) return settled(found->second);
  const int64_t hint = *compute(entry, hints_(entry.a), hints_(entry.b));
  const auto polynomial = combined(entry);
  if (!polynomial) return found->second = add(entry, hint, {});
  if (const auto constant = constant_of(*polynomial)) return found->second = *constant;
  Key terms;
  for (const auto& [factors, coefficient] : *polynomial) {
    terms.push_back(std::ssize(factors));
    terms.insert(terms.end(), factors.begin(), factors.end());
    terms.push_back(coefficient);
  }
  if (terms.size() == 3 && terms[2] == 1) return found->second = settled(at(terms[1]));
  const auto [same, is_first] = known_.try_emplace(std::move(terms));
  if (is_first) same->second = add(entry, hint, *polynomial);
  return found->second = settled(same->second);
}

bool SizeTable::Writer::guard(Operation operation, Size a, Size b) {
  Entry entry{
      .kind = Entry::Kind::holds, .operation = operation, .a = a = settled(a), .b = b = settled(b)};
  const bool holds = *compute(entry, hints_(a), hints_(b)) != 0;
  if (a.bits_ == b.bits_ || (!a.is_open() && !b.is_open()) ||
      !known_.try_emplace({-1 - static_cast<int64_t>(operation), a.bits_, b.bits_}).second)
    return holds;
  entry.kind = holds ? Entry::Kind::holds : Entry::Kind::fails;
  add(entry, holds, {});
  if (operation == Operation::equal && holds && a.is_open() != b.is_open())
    polynomials_[(a.is_open() ? a : b).place()] = polynomial_of(a.is_open() ? b : a);
  return holds;
}

int64_t Size::hint() const {
  return is_open() ? SizeTable::Writer::current().hints_(*this) : bits_;
}

Size Size::settled() const {
  return is_open() ? SizeTable::Writer::current().settled(*this) : *this;
}

int64_t Size::known_factor() const {
  if (!is_open()) return bits_;
  int64_t factor = 0;
  for (const auto& term : SizeTable::Writer::current().polynomials_[place()])
    factor = std::gcd(factor, term.second == INT64_MIN ? 1 : term.second);
  return factor;
}

int64_t Size::pinned() const {
  const int64_t value = hint();
  expect(test(Operation::equal, *this, value), "a size that is not absurd");
  return value;
}

bool Size::test(Operation operation, Size a, Size b) {
  return SizeTable::Writer::current().guard(operation, a, b);
}

Size Size::call(Function function, Size a, Size b, int parameter) {
  a = a.settled();
  b = b.settled();
  if (!a.is_open() && !b.is_open()) return function(a.bits_, b.bits_, parameter);
  return SizeTable::Writer::current().result_of(
      {SizeTable::Entry::Kind::size, Operation::call, parameter, a, b, function});
}

Size Size::apply(Operation operation, Size a, Size b) {
  if (a.is_open() || b.is_open()) {
    const SizeTable::Entry entry{SizeTable::Entry::Kind::size, operation, 0, a.settled(),
                                 b.settled()};
    if (operation >= Operation::divide) expect(b != 0, "a divisor that is not zero");
    const auto value = SizeTable::compute(entry, a.hint(), b.hint());
    if (value && holds(*value)) return SizeTable::Writer::current().result_of(entry);
  }
  const int64_t x = a;
  const int64_t y = b;
  const auto wrapping = static_cast<uint64_t>(x);
  switch (operation) {
    case Operation::add: return wrapping + y;
    case Operation::subtract: return wrapping - y;
    case Operation::multiply: return wrapping * y;
    case Operation::divide: return y == -1 ? -Size(x) : Size(x / y);
    default: return y == -1 ? 0 : x % y;
  }
}

}  // namespace tilewright
