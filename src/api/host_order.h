// Shortcuts for sorting and searching long rows in the host's own memory. The primitives reach
// these results through positions and several passes, which suits a GPU, and costs a CPU five to
// twenty times what one loop over the values does.
//
// Each gives the values that its operation's plan would. It gives nothing where it does not apply,
// and leaves every error to that plan. WebAssembly goes without them, to stay small.
#pragma once

#include "primitive/formula.h"
#include "tilewright/indexing.h"

namespace tilewright::detail {

#ifdef __wasm__
inline Out sort_on_host(const Tensor&, Axis, bool, const Out&) { return {}; }
inline Out unique_on_host(const Tensor&, const Out&) { return {}; }
inline Out arg_extreme_on_host(Op, const Tensor&, Axis, bool, const Out&) { return {}; }
#else
Out sort_on_host(const Tensor& x, Axis axis, bool descending, const Out& out);
Out unique_on_host(const Tensor& x, const Out& out);
Out arg_extreme_on_host(Op combine, const Tensor& x, Axis axis, bool keepdims, const Out& out);
#endif

}  // namespace tilewright::detail
