// Turns a function of graph values into an eager operation. The function captures nothing, so every
// argument that it sees is part of its plan's key.
#pragma once

#include <bit>
#include <tuple>

#include "api/eager.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace tilewright::detail {

using graph::Value;

// A tensor, or a plain number, which counts for its kind but not for its width.
struct Weak {
  graph::Graph* graph;
  std::variant<Value, int64_t, double> value;

  Value as(DType dtype) const;
};

// NumPy's result types.
DType common_type(std::initializer_list<Weak> arguments);
std::vector<Value> promoted(std::vector<Value> values);
inline Value as_floats(const Value& x) {
  return ops::cast(x, is_float(x.dtype) ? x.dtype : promote(x.dtype, DType::f16));
}
// For sums and products.
Value as_totals(const Value& x);

// The graph's inputs, in the order that the arguments hold tensors.
struct Inputs {
  graph::Graph& graph;
  const Value* next;

  Value operator()(const Tensor&) { return *next++; }
  std::optional<Value> operator()(const std::optional<Tensor>& tensor) {
    return tensor ? std::optional(*next++) : std::nullopt;
  }
  std::vector<Value> operator()(const std::vector<Tensor>& tensors) {
    next += tensors.size();
    return {next - tensors.size(), next};
  }
  Weak operator()(const TensorOrNumber& argument);
  template <class Plain>
  Plain operator()(const Plain& argument) {
    return argument;
  }
};

template <class T>
void add_argument(EagerCall& call, const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    call.input(argument);
  } else if constexpr (std::is_same_v<T, TensorOrNumber>) {
    call.with(static_cast<int64_t>(argument.value.index()));
    std::visit([&](const auto& value) { add_argument(call, value); }, argument.value);
  } else if constexpr (requires { argument.has_value(); }) {
    call.with(argument.has_value());
    if (argument) add_argument(call, *argument);
  } else if constexpr (std::ranges::range<T>) {
    call.with(std::ssize(argument));
    for (const auto& element : argument) add_argument(call, element);
  } else if constexpr (std::is_same_v<T, double>) {
    call.with(std::bit_cast<int64_t>(argument));
  } else {
    call.with(static_cast<int64_t>(argument));
  }
}

// `name` is a literal that no other operation uses.
template <class Function, class... Arguments>
  requires std::is_empty_v<Function>
Tensor eager(const char* name, const Out& out, Function function, const Arguments&... arguments) {
  EagerCall call(name);
  (add_argument(call, arguments), ...);
  return call.run(out, [&](graph::Graph& graph, std::span<const Value> values) {
    Inputs inputs{graph, values.data()};
    return std::apply(function, std::tuple<decltype(inputs(arguments))...>{inputs(arguments)...});
  });
}

}  // namespace tilewright::detail
