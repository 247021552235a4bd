// Passes values between JavaScript and C++. A function takes its arguments from a stack that
// JavaScript holds, and gives its result to another. web/src/runtime.ts is the other side.
#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "core/text.h"
#include "tilewright/tilewright.h"

#define TILEWRIGHT_IMPORT(name) __attribute__((import_module("host"), import_name(#name))) name

namespace tilewright::web {

enum class Kind : uint8_t { nothing, integer, real, string, list, tensor, disposed, other };

namespace host {

Kind TILEWRIGHT_IMPORT(next_kind)();
int64_t TILEWRIGHT_IMPORT(take_integer)();  // Also a tensor's address, or nothing.
double TILEWRIGHT_IMPORT(take_real)();
size_t TILEWRIGHT_IMPORT(open_list)();  // Its elements come next.
size_t TILEWRIGHT_IMPORT(open_text)();  // Of any value. The length is that of its UTF-8.
void TILEWRIGHT_IMPORT(take_text)(char* target);

void TILEWRIGHT_IMPORT(give_nothing)();
void TILEWRIGHT_IMPORT(give_number)(double number);
void TILEWRIGHT_IMPORT(give_text)(const char* start, size_t length);
void TILEWRIGHT_IMPORT(give_list)(size_t length);  // Of the last values given.

}  // namespace host

// Throws, with the argument's value, unless it is of this kind.
void expect(Kind kind, std::string_view wanted);

void take(int64_t& value);
void take(double& value);
void take(std::string& value);
void take(DType& value);
void take(Device& value);

template <class T>
T take();

template <class T>
  requires std::is_integral_v<T> || std::is_pointer_v<T>
void take(T& value) {
  value = (T)take<int64_t>();  // NOLINT(performance-no-int-to-ptr)
}
template <class T>
void take(std::optional<T>& value) {
  if (host::next_kind() == Kind::nothing) {
    host::take_integer();
  } else {
    value = take<T>();
  }
}
template <class T>
void take(std::vector<T>& values) {
  expect(Kind::list, "an array");
  for (size_t left = host::open_list(); left > 0; --left) values.push_back(take<T>());
}
template <class T>
  requires requires { std::tuple_size<T>::value; }
void take(T& values) {
  expect(Kind::list, "an array");
  if (const size_t length = host::open_list(); length != std::tuple_size_v<T>)
    fail("an array has {} entries; it must have {}", length, std::tuple_size_v<T>);
  std::apply([](auto&... parts) { (take(parts), ...); }, values);
}

template <class T>
T take() {
  if constexpr (std::is_same_v<T, Tensor>) {
    expect(Kind::tensor, "a Tensor");
    return *reinterpret_cast<Tensor*>(host::take_integer());  // NOLINT(performance-no-int-to-ptr)
  } else if constexpr (std::is_same_v<T, std::variant<Tensor, int64_t, double>>) {
    if (host::next_kind() == Kind::integer) return take<int64_t>();
    return host::next_kind() == Kind::real ? T(take<double>()) : T(take<Tensor>());
  } else if constexpr (std::is_same_v<T, std::tuple<std::string, Tensor>>) {
    expect(Kind::list, "an array");
    host::open_list();
    return T{take<std::string>(), take<Tensor>()};
  } else {
    T value{};
    take(value);
    return value;
  }
}

// Structs are lists of their members. JavaScript owns a tensor that it is given.
void give(std::string_view value);
void give(DType value);
void give(const Device& value);
void give(const Tensor& value);
void give(const ValueInfo& value);
void give(const Dispatch& value);

template <class T>
  requires std::is_arithmetic_v<T>
void give(T number) {
  host::give_number(static_cast<double>(number));
}
template <class T>
void give(T* address) {
  give(reinterpret_cast<uintptr_t>(address));
}
inline void give(const std::string& value) { give(std::string_view(value)); }
inline void give(const Dimension& value) {
  std::visit([](const auto& size) { give(size); }, value);
}
template <class... Parts>
void give(const std::tuple<Parts...>& value);
template <class T>
void give(const std::vector<T>& values) {
  for (const T& value : values) give(value);
  host::give_list(values.size());
}
template <class T>
void give(const std::optional<T>& value) {
  value ? give(*value) : host::give_nothing();
}
template <class... Parts>
void give(const std::tuple<Parts...>& value) {
  std::apply([](const auto&... parts) { (give(parts), ...); }, value);
  host::give_list(sizeof...(Parts));
}

struct Function {
  const char* name;
  std::function<void(const char* name)> call;
};

// Every function that JavaScript can call.
std::vector<Function>& functions();

template <class Result, class... Parameters, class Callable>
Function wrapped(const char* name, Callable callable, std::function<Result(Parameters...)>*) {
  const auto call = [callable](const char* title) {
    const auto arguments = [&] {
      try {
        return std::tuple<std::decay_t<Parameters>...>{take<std::decay_t<Parameters>>()...};
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", title, error.what());
      }
    }();
    if constexpr (std::is_void_v<Result>) {
      std::apply(callable, arguments);
    } else {
      give(std::apply(callable, arguments));
    }
  };
  return {name, call};
}

template <class Callable>
Function wrapped(const char* name, Callable callable) {
  return wrapped(name, callable, static_cast<decltype(std::function(callable))*>(nullptr));
}

}  // namespace tilewright::web
