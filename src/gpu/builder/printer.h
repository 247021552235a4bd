// What the printers of all dialects share: the walk over statements, names and indentation.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "gpu/builder/kernel.h"

namespace tilewright::gpu {

// A function that a dialect adds to the source if the source calls it.
struct Helper {
  std::string_view name, source;
};

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), names_(kernel.statements.size()) {}
  virtual ~Printer() = default;

 protected:
  // The statements, in their order. With `folds`, one may be part of the next.
  std::string body(bool folds = false);
  // The helpers that `source` needs. A helper may call those listed before it.
  static std::string helpers_for(std::string_view source, std::span<const Helper> helpers);

  const std::string& name(const Statement& statement, size_t argument) const {
    return names_[statement.arguments[argument]];
  }
  DType type(const Statement& statement, size_t argument) const {
    return kernel_.statements[statement.arguments[argument]].type;
  }
  // Replaces {0}, {1} and {2} with the statement's arguments.
  std::string fill(std::string_view pattern, const Statement& statement) const;

  // The right-hand side of a value, or the whole line of an effect.
  virtual std::string expression(const Statement& statement) = 0;
  // What stands before the equals sign of a new value or variable.
  virtual std::string declaration(const Statement& statement, const std::string& name) = 0;

  virtual std::string_view before_loop() const { return {}; }

  const Kernel& kernel_;

 private:
  std::string line_of(const Statement& statement, const std::string& own);

  std::vector<std::string> names_;
};

}  // namespace tilewright::gpu
