#include "marshal.h"

#include "api/state.h"
#include "core/dtype.h"
#include "core/pending.h"

namespace tilewright::web {

namespace {

std::string next_as_text() {
  std::string value(host::open_text(), '\0');
  host::take_text(value.data());
  return value;
}

void give_error(ErrorCode code, std::string_view message) {
  give(std::tuple(static_cast<int>(code), message));
}

}  // namespace

void expect(Kind kind, std::string_view wanted) {
  const Kind found = host::next_kind();
  if (found == Kind::disposed) fail("a tensor has been disposed");
  if (found != kind) fail("an argument is {}; it must be {}", next_as_text(), wanted);
}

void take(int64_t& value) {
  expect(Kind::integer, "an integer");
  value = host::take_integer();
}

void take(double& value) {
  if (host::next_kind() != Kind::integer) expect(Kind::real, "a number");
  value = host::take_real();
}

void take(std::string& value) {
  expect(Kind::string, "a string");
  value = next_as_text();
}

void take(DType& value) {
  const auto name = take<std::string>();
  for (int i = 0; i < kDTypeCount; ++i) {
    value = static_cast<DType>(i);
    if (name_of(value) == name) return;
  }
  fail("the element type \"{}\" is unknown", name);
}

void take(Device& value) { value = detail::Access::device(*take<detail::DeviceState*>()); }

void give(std::string_view value) { host::give_text(value.data(), value.size()); }
void give(DType value) { give(name_of(value)); }
void give(const Device& value) { give(&detail::Access::state(value)); }
void give(const Tensor& value) {
  give(std::tuple(new Tensor(value), value.dtype(), value.shape(), value.device()));
}
void give(const ValueInfo& value) { give(std::tuple(value.name, value.dtype, value.shape)); }
void give(const Dispatch& value) {
  give(std::tuple(value.primitive, value.variant, value.shape, value.nodes));
}

__attribute__((export_name("list_functions"))) void list_functions() {
  for (const Function& function : functions()) give(std::string_view(function.name));
}

// 0 when it is done, 1 when it has given an error's code and message, and 2 when it must be made
// again.
__attribute__((export_name("call"))) int call(size_t number) {
  try {
    functions()[number].call(functions()[number].name);
    return 0;
  } catch (const Pending&) {
    return 2;
  } catch (const Error& error) {
    give_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    give_error(ErrorCode::out_of_memory, "the WebAssembly heap is out of memory");
  } catch (const std::exception& error) {
    give_error(ErrorCode::internal, error.what());
  }
  return 1;
}

}  // namespace tilewright::web
