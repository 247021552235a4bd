// The open sizes of one plan, as a straight-line program from its symbols, with its guards among
// them. Running it on other symbols tells whether the plan serves them, and gives every size.
//
// While it is written, each size is also kept as a polynomial over the symbols and over whatever is
// not one, such as an inexact quotient. Equal polynomials are one entry, so the layers of a model
// share a few dozen, and (batch * length * 384) / (batch * length * 64) is a plain 6.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/layout.h"

namespace tilewright {

// What the open sizes of a table come to, for one set of symbols.
class SizeValues {
 public:
  int64_t operator()(Size size) const {
    return size.is_open() ? values_[size.place()] : size.bits_;
  }
  Layout operator()(Layout layout) const {
    for_each_size(layout, [&](Size& size) { size = (*this)(size); });
    return layout;
  }

 private:
  friend class SizeTable;
  std::vector<int64_t> values_;
};

class SizeTable {
 public:
  class Writer;

  // Empty if a guard fails, or a size overflows.
  std::optional<SizeValues> evaluate(std::span<const int64_t> symbols) const;
  int64_t held_bytes() const { return std::ssize(entries_) * int64_t{sizeof(Entry)}; }

 private:
  friend class Size;
  struct Entry {
    enum class Kind : uint8_t { symbol, size, holds, fails } kind;
    Size::Operation operation = {};
    int parameter = 0;  // Of the function; or the symbol's number.
    Size a = {}, b = {};
    Size::Function function = nullptr;
  };

  static Size at(size_t place);
  static std::optional<int64_t> compute(const Entry& entry, int64_t a, int64_t b);

  std::vector<Entry> entries_;
};

// While one lives, this thread's arithmetic on open sizes goes into its table.
class SizeTable::Writer {
 public:
  explicit Writer(SizeTable& table);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  Size add_symbol(int64_t value);
  const SizeValues& hints() const { return hints_; }

 private:
  friend class Size;
  // From the factors of each term, which are sorted places in the table, to its coefficient.
  using Polynomial = std::map<std::vector<int64_t>, int64_t>;
  using Key = std::vector<int64_t>;

  static Writer& current();
  Size add(const Entry& entry, int64_t hint, Polynomial polynomial);
  Size result_of(const Entry& entry);
  std::optional<Polynomial> combined(const Entry& entry) const;
  Polynomial polynomial_of(Size size) const;
  bool guard(Size::Operation operation, Size a, Size b);
  Size settled(Size size) const;

  SizeTable& table_;
  Writer* outer_;
  int symbols_ = 0;
  SizeValues hints_;
  std::vector<Polynomial> polynomials_;  // By place. A pinned size has a constant one.
  std::map<Key, Size> known_;            // By an operation and its arguments, or by a polynomial.
};

}  // namespace tilewright
