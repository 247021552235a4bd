#include "gpu/builder/printer.h"

#include "core/text.h"

namespace tilewright::gpu {

std::string Printer::fill(std::string_view pattern, const Statement& statement) const {
  const auto argument = [&](size_t i) {
    return i < statement.arguments.size() ? std::string_view(name(statement, i)) : "";
  };
  return text(pattern, argument(0), argument(1), argument(2));
}

std::string Printer::body() {
  std::string source;
  size_t depth = 1;
  const auto line = [&](const std::string& contents) {
    source.append(2 * depth, ' ').append(contents) += '\n';
  };
  for (size_t i = 0; i < names_.size(); ++i) {
    const Statement& statement = kernel_.statements[i];
    if (!statement.live) continue;
    const std::string& own = names_[i] =
        statement.kind <= Kind::part ? expression(statement) : text("v{}", i);
    switch (statement.kind) {
      case Kind::variable:
      case Kind::current:
        line(text("{} = {};", declaration(statement, own), name(statement, 0)));
        break;
      case Kind::assign: line(fill("{0} = {1};", statement)); break;
      case Kind::branch:
        line(fill("if ({0}) {{", statement));
        ++depth;
        break;
      case Kind::loop:
        if (!before_loop().empty()) line(std::string(before_loop()));
        line(text("for ({0} = {2}; {1} < {3}; {1} += {4}) {{", declaration(statement, own), own,
                  name(statement, 0), name(statement, 1), name(statement, 2)));
        ++depth;
        break;
      case Kind::end:
        --depth;
        line("}");
        break;
      default:
        if (statement.kind > Kind::assign) {
          line(expression(statement));
        } else if (statement.kind > Kind::part) {
          line(text("{} = {};", declaration(statement, own), expression(statement)));
        }
    }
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
