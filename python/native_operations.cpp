// The operations of `tilewright._native`.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace tilewright {

void bind_operations(nanobind::module_& module) {
  bindings::bind_operations([&](const char* name, auto function) {
    module.def(name, function, nanobind::call_guard<nanobind::gil_scoped_release>());
  });
}

}  // namespace tilewright
