#include "gpu/builder/folding.h"

#include <algorithm>

namespace tilewright::gpu {

namespace {

struct Reading {
  int count = 0;
  int last = 0;  // A reader in a later loop reads until the loop's end.
};

std::vector<Reading> readings_of(const std::vector<Statement>& statements) {
  const auto count = static_cast<int>(statements.size());
  std::vector<Reading> readings(count);
  // From the last statement back, and so with the outermost block first.
  struct Block {
    int end;
    std::vector<int> read;
  };
  std::vector<Block> blocks = {{count, {}}};
  for (int i = count - 1; i >= 0; --i) {
    const Statement& statement = statements[i];
    if (!statement.live) continue;
    if (statement.kind == Kind::end) blocks.push_back({i, {}});
    for (const int argument : statement.arguments) {
      ++readings[argument].count;
      // A part is printed wherever it is used.
      readings[argument].last =
          std::max(readings[argument].last, statement.kind == Kind::part ? count : i);
      blocks.back().read.push_back(argument);
    }
    if (statement.kind != Kind::loop && statement.kind != Kind::branch) continue;
    const Block block = std::move(blocks.back());
    blocks.pop_back();
    for (const int value : block.read) {
      if (value >= i) continue;
      if (statement.kind == Kind::loop)
        readings[value].last = std::max(readings[value].last, block.end);
      blocks.back().read.push_back(value);
    }
  }
  return readings;
}

}  // namespace

std::vector<Folding> find_foldings(const Kernel& kernel) {
  const std::vector<Statement>& statements = kernel.statements;
  const auto count = static_cast<int>(statements.size());
  const std::vector<Reading> readings = readings_of(statements);
  // Folded, it could make a constant expression, in which an overflow is an error.
  const auto is_constant = [&](const Statement& statement) {
    return std::ranges::all_of(statement.arguments,
                               [&](int i) { return statements[i].kind == Kind::literal; });
  };
  std::vector<Folding> foldings(count);
  std::vector<int> next_assignment(count, count);
  for (int i = count - 1; i >= 0; --i) {
    const Statement& statement = statements[i];
    if (!statement.live || readings[i].last == count) continue;
    if (statement.kind == Kind::assign) next_assignment[statement.arguments[0]] = i;
    if (statement.kind == Kind::current &&
        next_assignment[statement.arguments[0]] >= readings[i].last)
      foldings[i] = Folding::into_variable;
    if (statement.kind > Kind::part && statement.kind <= Kind::to_half && readings[i].count == 1 &&
        !is_constant(statement))
      foldings[i] = Folding::into_reader;
  }
  return foldings;
}

}  // namespace tilewright::gpu
