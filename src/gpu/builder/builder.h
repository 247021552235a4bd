// Records a kernel from ordinary C++. C++ loops unroll; `Builder::loop` stays a loop.
//
// It is a typed printer and no optimiser: it only folds index arithmetic on known numbers, writes a
// repeated value once, and drops what no effect needs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "gpu/builder/kernel.h"

namespace tilewright::gpu {

class Builder;

// A scalar in a kernel, or a known integer, which takes the type of whatever it meets.
struct Val {
  Val(int64_t known = 0) : number(known) {}
  Val(Builder* owner, int statement, DType value_type)
      : builder(owner), type(value_type), number(statement) {}

  bool is_known() const { return builder == nullptr; }
  bool is(int64_t known) const { return is_known() && number == known; }

  Builder* builder = nullptr;
  DType type = DType::u32;
  int64_t number;  // The integer, or the statement.
};
using Vals = std::vector<Val>;

Val apply(Op op, const Val& a);
Val apply(Op op, const Val& a, const Val& b);
Val select(const Val& condition, const Val& if_true, const Val& if_false);

Val operator+(const Val& a, const Val& b);
Val operator-(const Val& a, const Val& b);
Val operator*(const Val& a, const Val& b);
Val operator/(const Val& a,
              const Val& b);  // Of floats, or of indices by a divisor that is not zero.
Val operator%(const Val& a, const Val& b);
Val operator<<(const Val& a, const Val& bits);
Val operator>>(const Val& a, const Val& bits);
Val operator&&(const Val& a, const Val& b);  // Both sides are evaluated.
Val operator!(const Val& a);
Val operator&(const Val& a, const Val& b);
Val operator|(const Val& a, const Val& b);
Val operator^(const Val& a, const Val& b);
Val operator<(const Val& a, const Val& b);
Val operator<=(const Val& a, const Val& b);
Val equal(const Val& a, const Val& b);
Val min(const Val& a, const Val& b);
Val max(const Val& a, const Val& b);

Val multiply_add(const Val& a, const Val& b,
                 const Val& addend);  // Of floats, of pairs, or of matrices.
// Of two words of four i8 each, plus an i32. Without the instruction it is spelled out.
Val dot_bytes(Val a, Val b, Val addend, bool has_instruction);
Val rounded_quotient(Val a, Val b);
Val larger(Val a, Val b);
Val convert(const Val& a, DType type);
Val from_half(Val word);
Val to_half(Val value);

// Between a pair and f32. The device chooses how to round.
Val pair_of(Val low, Val high);
Val half_of(Val pair, int place);
Val pair_sum(Val pair);

// Between a value and its one or two words.
Val from_words(std::span<const Val> words, DType type);
Vals to_words(Val value);

class Variable {
 public:
  explicit Variable(Val initial);
  Val get() const;
  void set(Val value) const;

 private:
  Val declaration_;
};

class Memory {
 public:
  Memory(Builder& builder, int number) : builder_(&builder), number_(number) {}

  // `index` counts pieces of `bytes`. A piece of 1 or 2 bytes is the low part of one word.
  Vals load(Val index, int bytes) const;
  void store(Val index, int bytes, std::span<const Val> words) const;
  void store_masked(Val index, Val word, Val mask) const;

  // Four at a time, for workgroup memory that holds nothing else.
  Vals load_pairs(Val index) const;
  void store_pairs(Val index, std::span<const Val> pairs) const;

  // For workgroup memory. Offsets and pitches count elements, and are whole vectors.
  Val load_matrix(Val offset, int pitch, uint64_t flags) const;
  void store_matrix(Val offset, int pitch, Val sums) const;

 private:
  Builder* builder_;
  int number_;
};

class Builder {
 public:
  // `arguments` is an instance of the kernel's argument struct. Its values are never read.
  Builder(std::string name, DType index_type, std::span<const std::byte> arguments);

  void set_threads(int threads) { kernel_.threads = threads; }
  void set_resident(int workgroups) { kernel_.resident = workgroups; }
  void set_matrices(const MatrixShape& shape) {
    kernel_.uses_subgroups = true;
    kernel_.matrices = shape;
  }
  const MatrixShape& matrices() const { return kernel_.matrices; }
  int threads() const { return kernel_.threads; }

  // This is a hot form. It keeps the brief one's order of the arguments, if there is one.
  void set_hot(int loop_length, std::vector<int> uniform_sources) {
    kernel_.loop_length = loop_length;
    kernel_.uniform_sources = std::move(uniform_sources);
  }
  // Of a main loop that has so many multiply-adds in all. It is 0 in the brief form.
  int loop_length(int whole) { return std::min(kernel_.loop_length, kernel_.longest_loop = whole); }
  // How much of a loop to write out, in the form that this is.
  int unrolled(int brief, int hot) {
    has_two_forms_ |= brief != hot;
    return kernel_.loop_length > 0 ? hot : brief;
  }
  bool has_two_forms() const { return has_two_forms_; }

  Memory input() { return declare({MemoryUse::Role::input}); }
  Memory table() { return declare({MemoryUse::Role::table}); }
  Memory shared(int64_t bytes) { return declare({MemoryUse::Role::shared, bytes}); }
  // Stores of several sizes need `owned`, but for words with parts of words.
  Memory output(bool owned = false) { return declare({MemoryUse::Role::output, 0, owned}); }

  // A field of the argument struct: as an index, or as the bits of a value of `type`.
  Val argument(const int64_t& field) { return argument(field, kernel_.index_type); }
  Val argument(const int64_t& field, DType type);

  Val literal(const Number& number, DType type);
  Val thread() { return add({Kind::thread}); }
  Val workgroup() { return convert(add({Kind::workgroup}), kernel_.index_type); }
  Val subgroup_size() { return add({Kind::subgroup_size}); }
  Val global_thread() { return workgroup() * threads() + thread(); }

  // These two must be reached by every thread of the workgroup.
  void barrier() { add({Kind::barrier}); }
  Val shuffle_xor(Val value, int bits);

  // For matrices. Narrow subgroups are more than the kernel planned for, and the spare ones skip
  // `body`.
  Val subgroup() {
    return thread() / (matrices().has_fixed_lanes ? matrices().lanes : subgroup_size());
  }
  void in_subgroups(const std::function<void()>& body) {
    when(matrices().has_fixed_lanes ? 1 : subgroup() < threads() / matrices().lanes, body);
  }
  Val zero_matrix() { return add({Kind::matrix_zero, kMatrix}); }

  void when(Val condition, const std::function<void()>& body);
  void loop(Val begin, Val end, Val step, const std::function<void(Val)>& body);

  Kernel finish() &&;

  // For the functions in this file.
  Val add(Statement statement);
  int statement_of(Val value, DType type);
  // `value` over `factor`, if it was made by multiplying with a multiple of that.
  std::optional<Val> multiple_of(Val value, int64_t factor);
  MemoryUse& use(int memory) { return kernel_.memories[memory]; }

 private:
  Memory declare(const MemoryUse& use);

  Kernel kernel_;
  bool has_two_forms_ = false;
  std::span<const std::byte> arguments_;
  // Value numbering: a pure value is written once in its scope, which shortens the source.
  std::map<std::tuple<Kind, DType, Op, uint64_t, std::vector<int>>, int> in_scope_;
  std::vector<int> open_blocks_;
};

}  // namespace tilewright::gpu
