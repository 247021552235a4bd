#include "gpu/builder/printer.h"

#include <cctype>

#include "core/text.h"
#include "gpu/builder/folding.h"

namespace tilewright::gpu {

namespace {

// Where `name` stands in `code`, if it does so exactly once.
size_t only_mention(std::string_view code, std::string_view name) {
  size_t found = std::string_view::npos;
  for (size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    if (at + name.size() < code.size() && std::isdigit(code[at + name.size()]) != 0) continue;
    if (found != std::string_view::npos) return std::string_view::npos;
    found = at;
  }
  return found;
}

}  // namespace

std::string Printer::fill(std::string_view pattern, const Statement& statement) const {
  const auto argument = [&](size_t i) {
    return i < statement.arguments.size() ? std::string_view(name(statement, i)) : "";
  };
  return text(pattern, argument(0), argument(1), argument(2));
}

// Of a value, only the right-hand side.
std::string Printer::line_of(const Statement& statement, const std::string& own) {
  switch (statement.kind) {
    case Kind::variable:
    case Kind::current: return name(statement, 0);
    case Kind::assign: return fill("{0} = {1};", statement);
    case Kind::branch: return fill("if ({0}) {{", statement);
    case Kind::loop:
      return text("for ({0} = {2}; {1} < {3}; {1} += {4}) {{", declaration(statement, own), own,
                  name(statement, 0), name(statement, 1), name(statement, 2));
    case Kind::end: return "}";
    default: return expression(statement);
  }
}

std::string Printer::body(bool folds) {
  constexpr size_t kLongestFolded = 200;  // Compilers limit how deeply expressions nest.
  const auto foldings = folds ? find_foldings(kernel_) : std::vector<Folding>(names_.size());
  std::string source;
  size_t depth = 1;
  const auto print = [&](size_t i, const std::string& code) {
    const Statement& statement = kernel_.statements[i];
    depth -= statement.kind == Kind::end;
    if (statement.kind == Kind::loop && !before_loop().empty())
      source.append(2 * depth, ' ').append(before_loop()) += '\n';
    source.append(2 * depth, ' ');
    source += statement.kind >= Kind::assign
                  ? code + '\n'
                  : text("{} = {};\n", declaration(statement, names_[i]), code);
    depth += statement.kind == Kind::branch || statement.kind == Kind::loop;
  };
  // The latest values, which wait to see whether their readers come next.
  std::vector<std::pair<size_t, std::string>> waiting;
  for (size_t i = 0; i < names_.size(); ++i) {
    const Statement& statement = kernel_.statements[i];
    if (!statement.live) continue;
    if (statement.kind <= Kind::part || foldings[i] == Folding::into_variable) {
      names_[i] = line_of(statement, {});
      continue;
    }
    names_[i] = text("v{}", i);
    std::string code = line_of(statement, names_[i]);
    for (; !waiting.empty() && statement.kind != Kind::loop; waiting.pop_back()) {
      const auto& [value, folded] = waiting.back();
      const size_t at = only_mention(code, names_[value]);
      if (at == std::string::npos) break;
      code.replace(at, names_[value].size(), text("({})", folded));
    }
    const bool waits = foldings[i] == Folding::into_reader && code.size() <= kLongestFolded;
    waiting.emplace_back(i, std::move(code));
    if (waits) continue;
    for (const auto& [value, line] : waiting) print(value, line);
    waiting.clear();
  }
  return source;
}

std::string Printer::helpers_for(std::string_view source, std::span<const Helper> helpers) {
  std::string needed;
  for (auto helper = helpers.rbegin(); helper != helpers.rend(); ++helper) {
    const std::string call = text("{}(", helper->name);
    if (source.find(call) != std::string_view::npos || needed.find(call) != std::string::npos)
      needed.insert(0, text("{}\n", helper->source));
  }
  return needed;
}

}  // namespace tilewright::gpu
