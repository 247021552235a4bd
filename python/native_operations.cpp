// The operations of `tilewright._native`.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/call.h"
#include "api/trace.h"
#include "bindings.h"
#include "core/exhaustion.h"

namespace tilewright {

namespace {

using detail::Access;

// The same bits as another type of the same width.
Tensor bitcast(const Tensor& x, DType dtype) {
  const auto build = [](const graph::Value& x, DType dtype) { return ops::bitcast(x, dtype); };
  return detail::eager("bitcast", {}, build, x, dtype);
}

// A view of a start, a count and a step for each axis, which lie inside it.
Tensor window(const Tensor& x, const std::vector<std::array<int64_t, 3>>& ranges) {
  const detail::TensorState& whole = Access::own(x);
  graph::Array view = whole.array;
  for (int axis = 0; const auto& [start, count, step] : ranges)
    view.layout = view.layout.sliced(axis++, start, count, step);
  return Access::tensor(std::make_shared<detail::TensorState>(whole.device, std::move(view)));
}

}  // namespace

void bind_operations(nanobind::module_& module) {
  using Released = nanobind::call_guard<nanobind::gil_scoped_release>;
  const auto bind = [&](const char* name, auto function) {
    module.def(name, function, Released());
  };
  bindings::bind_operations(bind);
  bind("bitcast", bitcast);
  bind("window", window);
  bind("begin_trace", detail::begin_trace);
  nanobind::class_<detail::Compiled>(module, "Compiled")
      .def(nanobind::init<const Tensor&, const std::vector<Tensor>&>(), Released())
      .def(
          "run",
          [](const detail::Compiled& compiled, const std::vector<Tensor>& arguments) {
            return reporting_exhaustion([&] { return compiled.run(arguments); });
          },
          Released());
}

}  // namespace tilewright
