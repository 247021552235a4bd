// A size that may be open: it then remembers how it follows from the sizes of a model's inputs.
//
// Arithmetic on open sizes gives open sizes. Comparing them gives the answer for the inputs at
// hand, and records it as a guard, as PyTorch's SymInt does. A plan serves every shape that passes
// its guards. Converting one to an integer pins it, which is a guard that only this value passes.
// So code that knows nothing of open sizes is still right, and only needs more plans.
//
// Open sizes exist while a graph is built. See core/size_table.h. A back end never meets one.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>

namespace tilewright {

class Size {
 public:
  enum class Operation : uint8_t { add, subtract, multiply, divide, remainder, equal, less, call };
  using Function = int64_t (*)(int64_t a, int64_t b, int parameter);

  constexpr Size() = default;
  // The numbers that stand for open sizes, near -2^51, are no sizes. Each becomes one that is as
  // absurd, so a caller with arbitrary data asks `holds` first.
  template <std::integral T>
  constexpr Size(T value) : bits_(static_cast<int64_t>(value)) {
    if (sizeof(T) == sizeof bits_ && is_open()) bits_ -= int64_t{1} << 32;
  }
  static constexpr bool holds(int64_t value) { return Size(value).bits_ == value; }

  constexpr bool is_open() const { return bits_ >> 32 == kOpen; }
  operator int64_t() const { return is_open() ? pinned() : bits_; }

  // The value for the inputs at hand, with no guard. Only speed or memory may depend on it.
  int64_t hint() const;
  // Plain, if a guard has pinned it.
  Size settled() const;
  // A number that divides it whatever the inputs: 0 for 0.
  int64_t known_factor() const;
  // Equal for sizes that are equal whatever the inputs, so it orders them with no guard.
  constexpr int64_t identity() const { return bits_; }

  // Any function, with no guard. It must be defined for all arguments.
  static Size call(Function function, Size a, Size b = 0, int parameter = 0);

  // Overflow wraps. Division rounds towards zero.
  static Size apply(Operation operation, Size a, Size b);
  static bool equal(Size a, Size b) {
    return a.bits_ == b.bits_ || ((a.is_open() || b.is_open()) && test(Operation::equal, a, b));
  }
  static bool less(Size a, Size b) {
    return a.is_open() || b.is_open() ? test(Operation::less, a, b) : a.bits_ < b.bits_;
  }

  Size operator-() const { return apply(Operation::subtract, 0, *this); }
  Size& operator+=(Size other) { return *this = apply(Operation::add, *this, other); }
  Size& operator-=(Size other) { return *this = apply(Operation::subtract, *this, other); }
  Size& operator*=(Size other) { return *this = apply(Operation::multiply, *this, other); }
  Size& operator/=(Size other) { return *this = apply(Operation::divide, *this, other); }

 private:
  friend class SizeTable;
  friend class SizeValues;
  // The high word of an open size. The low one is its place in the table.
  static constexpr int64_t kOpen = -0x85A3D;

  int64_t pinned() const;
  static bool test(Operation operation, Size a, Size b);
  uint32_t place() const { return static_cast<uint32_t>(bits_); }

  int64_t bits_ = 0;
};

// These match better than the built-in operators do, which would pin.
template <class A, class B>
concept WithSize = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                   (std::integral<A> && std::same_as<B, Size>);

#define TILEWRIGHT_SIZE_OPERATOR(Result, name, value) \
  template <class A, class B>                         \
    requires WithSize<A, B>                           \
  Result name(A a, B b) {                             \
    return value;                                     \
  }
TILEWRIGHT_SIZE_OPERATOR(Size, operator+, Size::apply(Size::Operation::add, a, b))
TILEWRIGHT_SIZE_OPERATOR(Size, operator-, Size::apply(Size::Operation::subtract, a, b))
TILEWRIGHT_SIZE_OPERATOR(Size, operator*, Size::apply(Size::Operation::multiply, a, b))
TILEWRIGHT_SIZE_OPERATOR(Size, operator/, Size::apply(Size::Operation::divide, a, b))
TILEWRIGHT_SIZE_OPERATOR(Size, operator%, Size::apply(Size::Operation::remainder, a, b))
TILEWRIGHT_SIZE_OPERATOR(bool, operator==, Size::equal(a, b))
TILEWRIGHT_SIZE_OPERATOR(bool, operator!=, !Size::equal(a, b))
TILEWRIGHT_SIZE_OPERATOR(bool, operator<, Size::less(a, b))
TILEWRIGHT_SIZE_OPERATOR(bool, operator>, Size::less(b, a))
TILEWRIGHT_SIZE_OPERATOR(bool, operator<=, !Size::less(b, a))
TILEWRIGHT_SIZE_OPERATOR(bool, operator>=, !Size::less(a, b))
TILEWRIGHT_SIZE_OPERATOR(Size, min, Size::less(b, a) ? Size(b) : Size(a))
TILEWRIGHT_SIZE_OPERATOR(Size, max, Size::less(a, b) ? Size(b) : Size(a))
TILEWRIGHT_SIZE_OPERATOR(Size, ceil_div, (Size(a) + b - 1) / b)
TILEWRIGHT_SIZE_OPERATOR(Size, round_up, ceil_div(a, b) * b)
#undef TILEWRIGHT_SIZE_OPERATOR

inline Size magnitude(Size size) { return size < 0 ? -size : size; }
inline int64_t printable(Size size) { return size; }

// For the keys of maps, with no guard. Its constraint must not subsume WithSize, or < would use it.
template <class A, class B>
  requires(std::is_same_v<A, Size> && std::is_same_v<B, Size>)
std::strong_ordering operator<=>(A a, B b) {
  return a.identity() <=> b.identity();
}

}  // namespace tilewright
