#include "ops/linear.h"

#include "core/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// Moves axis 1 to the end, and back.
Dims channels_last(int rank) { return Dims{0} + Dims::iota(rank).slice(2, rank) + Dims{1}; }
Value to_channels_last(const Value& x) { return transpose(x, channels_last(x.rank())); }
Value from_channels_last(const Value& x) {
  return transpose(x, inverse_permutation(channels_last(x.rank())));
}

Value pointwise_conv(const Value& x, const Value& weights, const Window& window) {
  Value picked = x;
  for (int axis = 0; axis < window.rank(); ++axis)
    picked = slice(picked, axis + 2, 0, INT64_MAX, window.stride[axis]);
  const Value matrix = reshape(weights, weights.shape().slice(0, 2));
  Sizes shape = picked.shape();
  shape[1] = weights.shape()[0];
  if (picked.layout.is_row_major() && shape.slice(2, shape.size()).product() > 1) {
    // Planar images stay planar, which needs no transpose on either side.
    return reshape(matmul(matrix, reshape(picked, {shape[0], x.shape()[1], -1})), shape);
  }
  return from_channels_last(matmul(to_channels_last(picked), transpose(matrix, {1, 0})));
}

// Weights that come with each call would be rearranged at each. That and the image's transpose are
// repaid only by a long convolution whose channels then load as vectors.
bool stays_planar(const Value& x, const Value& weights, const Sizes& result) {
  constexpr int64_t kLongMultiplies = int64_t{1} << 29;
  if (!x.graph->runs_on_gpu(weights) || x.dtype != DType::f32 || x.layout.is_open() ||
      weights.layout.is_open() || !x.layout.is_row_major())
    return false;
  const int64_t channels = x.shape()[1];
  const int64_t k = weights.count() / weights.shape()[0];
  return channels > 1 && (channels % 4 != 0 || result.product() < kLongMultiplies / k);
}

// `dtype` is that of the factors, or their compute type.
Value product(const Value& a, const Value& b, DType dtype) {
  require_same_type(a, b);
  if (a.rank() == 0 || b.rank() == 0)
    fail("shapes {} and {} cannot be multiplied; each needs at least one axis", a.shape(),
         b.shape());
  Value left = a.rank() == 1 ? unsqueeze(a, {0}) : a;
  Value right = b.rank() == 1 ? unsqueeze(b, {1}) : b;
  const Size rows = left.shape()[left.rank() - 2];
  const Size k = left.shape().back();
  const Size columns = right.shape().back();
  if (right.shape()[right.rank() - 2] != k) {
    fail("shapes {} and {} cannot be multiplied; the inner sizes, {} and {}, must be equal",
         a.shape(), b.shape(), k, right.shape()[right.rank() - 2]);
  }
  const Sizes batch = broadcast_shapes(left.shape().slice(0, left.rank() - 2),
                                       right.shape().slice(0, right.rank() - 2));
  const Layout layout = Layout::row_major(batch + Sizes{rows, columns});

  Value result;
  if (k == 0) {
    result = broadcast_to(scalar(a, 0.0), layout.shape);
  } else {
    // Weights are laid out once in the order that every kernel reads fastest.
    if (a.graph->is_constant(right) && !right.layout.is_broadcast()) right = row_major(right);
    left = broadcast_to(left, batch + Sizes{rows, k});
    right = broadcast_to(right, batch + Sizes{k, columns});
    Step step{.primitive = Matmul{.is_exact = dtype != a.dtype},
              .inputs = {left.operand(), right.operand()},
              .epilogue = Formula::of_result(a.dtype),
              .output = {.layout = layout}};
    if (is_float(a.dtype)) {
      result = a.graph->emit(dtype, layout, std::move(step));
    } else {
      step.epilogue.convert(0, a.dtype);
      result =
          a.graph->emit(a.dtype, Layout::row_major(layout.shape + Dims{1}), matmul_as_reduce(step))
              .viewed(layout);
    }
  }
  if (a.rank() == 1) result = squeeze(result, {-2});
  return b.rank() == 1 ? squeeze(result, {-1}) : result;
}

}  // namespace

Value matmul(const Value& a, const Value& b) { return product(a, b, a.dtype); }

Value matmul_of_bytes(const Value& a, const Value& b) {
  if (a.rank() < 2 || b.rank() < 2 || a.shape().back() != b.shape()[b.rank() - 2] ||
      a.count() == 0 || b.count() == 0)
    return matmul(cast(a, DType::i32), cast(b, DType::i32));
  const Size parts = ceil_div(a.shape().back(), kExactTerms);
  const Size k = round_up(ceil_div(a.shape().back(), parts), 8);
  const auto cut = [&](const Value& x, int axis) {
    Sizes shape = x.shape();
    shape[axis] = k;
    shape.insert(axis, parts);
    return move_axis(reshape(pad_to(cast(x, DType::f16), axis, parts * k), shape), axis, -3);
  };
  const Value sums =
      cast(product(cut(a, a.rank() - 1), cut(b, b.rank() - 2), DType::f32), DType::i32);
  return parts == 1 ? squeeze(sums, {-3}) : reduce(Op::add, sums, {-3}, false);
}

void check_window(const Value& x, const Window& window) {
  const int rank = x.rank() - 2;
  if (rank < 1 || rank > Window::kMaxRank) {
    fail("the input has shape {}; it needs a batch axis, a channel axis and 1 to {} spatial axes",
         x.shape(), Window::kMaxRank);
  }
  // Keeps every coordinate of a window inside the 32 bits that GPU kernels compute it in.
  constexpr int64_t kLargest = 1 << 24;
  const auto check = [&](std::string_view name, const Dims& values, int64_t lowest) {
    if (values.size() != rank)
      fail("{} {} must have one entry for each of the {} spatial axes", name, values, rank);
    for (const int64_t value : values) {
      if (value < lowest || value > kLargest)
        fail("{} {} must be between {} and {}", name, values, lowest, kLargest);
    }
  };
  check("the window size", window.size, 1);
  check("stride", window.stride, 1);
  check("dilation", window.dilation, 1);
  check("padding", window.pad_before, 0);
  check("padding", window.pad_after, 0);
}

Sizes window_result_shape(const Value& x, const Window& window, Size channels, bool ceil_mode) {
  check_window(x, window);
  Sizes shape = {x.shape()[0]};
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(window.positions(axis, x.shape()[axis + 2], ceil_mode));
    if (shape.back() <= 0) {
      fail("the window {} with dilation {} does not fit in the padded input {}", window.size,
           window.dilation, x.shape());
    }
  }
  shape.push_back(channels);
  checked_bytes(shape, size_of(x.dtype));
  return shape;
}

Value per_channel(const Value& vector, const Value& x, std::string_view role) {
  if (x.rank() < 2 || vector.shape() != Sizes{x.shape()[1]}) {
    fail("{} has shape {}; it must have one value for each channel of {}", role, vector.shape(),
         x.shape());
  }
  return reshape(vector, vector.shape() + Dims::filled(x.rank() - 2, 1));
}

Value conv(const Value& x, const Value& weights, const std::optional<Value>& bias, Window window,
           int64_t groups) {
  return fast_conv(x, weights, bias, window, groups, {});
}

Value fast_conv(const Value& x, const Value& weights, const std::optional<Value>& bias,
                Window window, int64_t groups, const WinogradLimits& winograd) {
  require_float(x);
  require_same_type(x, weights);
  const int rank = x.rank();
  if (rank < 3 || weights.rank() != rank) {
    fail("the input {} and the weights {} must have the same number of axes, at least 3", x.shape(),
         weights.shape());
  }
  const int64_t filters = weights.shape()[0];
  if (groups < 1 || filters % groups != 0 || x.shape()[1] % groups != 0 ||
      x.shape()[1] / groups != weights.shape()[1]) {
    fail(
        "the input {} does not suit the weights {} in {} groups; the groups must divide the input "
        "and output channels, and the weights' axis 1 must be the input channels in a group",
        x.shape(), weights.shape(), groups);
  }
  window.size = weights.shape().slice(2, rank);
  const Sizes shape = window_result_shape(x, window, filters, false);
  const Dims no_padding = Dims::filled(rank - 2, 0);

  Value result;
  if (x.count() == 0 || filters == 0) {
    result = from_channels_last(broadcast_to(scalar(x, 0.0), shape));
  } else if (groups == 1 && window.size.product() == 1 && window.pad_before == no_padding &&
             window.pad_after == no_padding) {
    result = pointwise_conv(x, weights, window);
  } else if (groups == 1 && stays_planar(x, weights, shape)) {
    const Value matrix = transpose(reshape(weights, {filters, -1}), {1, 0});
    result = from_channels_last(
        x.graph->emit(x.dtype, Layout::row_major(shape),
                      Step{.primitive = Conv{.window = window, .is_planar = true},
                           .inputs = {to_channels_last(x).operand(), matrix.operand()},
                           .epilogue = Formula::of_result(x.dtype)}));
  } else {
    const Value image = row_major(to_channels_last(x));
    const Value packed = reshape(
        row_major(transpose(weights, Dims::iota(rank).slice(2, rank) + Dims{1, 0})), {-1, filters});
    Step step{.primitive = Conv{window, groups},
              .inputs = {image.operand(), packed.operand()},
              .epilogue = Formula::of_result(x.dtype)};
    if (groups == 1 && winograd_pays(image, packed, window, shape, winograd)) {
      step.primitive = Winograd{window, true};
      step.inputs.push_back(winograd_product(image, packed, window, shape).operand());
    }
    result = from_channels_last(x.graph->emit(x.dtype, Layout::row_major(shape), std::move(step)));
  }
  return bias ? result + per_channel(*bias, result, "the bias") : result;
}

// Each phase of the stride is an ordinary convolution, so one with more channels computes them all.
Value conv_transpose(const Value& x, const Value& weights, const std::optional<Value>& bias,
                     Window window, int64_t groups) {
  const int rank = x.rank() - 2;
  if (rank < 1 || weights.rank() != x.rank() || groups < 1 || x.shape()[1] != weights.shape()[0] ||
      x.shape()[1] % groups != 0)
    fail(
        "the input {} does not suit the weights {} in {} groups; the groups must divide the input "
        "channels, which the weights' axis 0 must equal",
        x.shape(), weights.shape(), groups);
  const Dims ones = Dims::filled(rank, 1);
  window.size = weights.shape().slice(2, x.rank());
  if (window.pad_before.size() != rank || window.pad_after.size() != rank) check_window(x, window);
  check_window(x, {window.size, window.stride, window.dilation, ones, ones});

  Value kernel = weights;
  Window phases{{}, ones, ones, {}, {}};
  Dims split = {groups, x.shape()[1] / groups, weights.shape()[1]};
  Dims before = {0, 0};
  Sizes after = {0, 0};
  for (int i = 0; i < rank; ++i) {
    const int64_t reach = (window.size[i] - 1) * window.dilation[i] + 1;
    const int64_t taps = ceil_div(reach, window.stride[i]);
    Dims spread = kernel.shape();
    spread[i + 2] *= window.dilation[i];
    kernel = pad_to(reshape(pad_to(unsqueeze(kernel, {i + 3}), i + 3, window.dilation[i]), spread),
                    i + 2, taps * window.stride[i]);
    split = split + Dims{taps, window.stride[i]};
    phases.size.push_back(taps);
    phases.pad_before.push_back(taps - 1);
    before.push_back(-window.pad_before[i]);
    after.push_back(reach - taps * window.stride[i] - window.pad_after[i]);
  }
  phases.pad_after = phases.pad_before;

  // To [group, phases..., output channel, input channel, taps...].
  kernel = reshape(kernel, split);
  Dims order = {0, 2, 1};
  for (int i = 0; i < rank; ++i) {
    kernel = flip(kernel, 3 + 2 * i);
    order.insert(1 + i, 4 + 2 * i);
    order.push_back(3 + 2 * i);
  }
  const int64_t filters = groups * weights.shape()[1];
  kernel = reshape(transpose(kernel, order),
                   Dims{filters * window.stride.product(), split[1]} + phases.size);
  const Value mixed = to_channels_last(conv(x, kernel, std::nullopt, phases, groups));

  // From [batch, positions..., group, phases..., channel], each phase goes beside its axis.
  order = {0};
  Sizes shape = {x.shape()[0]};
  for (int i = 0; i < rank; ++i) {
    order = order + Dims{1 + i, rank + 2 + i};
    shape.push_back(mixed.shape()[1 + i] * window.stride[i]);
  }
  const Value sorted = transpose(reshape(mixed, mixed.shape().slice(0, rank + 1) + Dims{groups} +
                                                    window.stride + Dims{weights.shape()[1]}),
                                 order + Dims{rank + 1, 2 * rank + 2});
  const Value result =
      pad(from_channels_last(reshape(sorted, shape + Dims{filters})), before, after);
  return bias ? result + per_channel(*bias, result, "the bias") : result;
}

Value im2col(const Value& x, const Window& window, const Number& fill, bool ceil_mode) {
  const Sizes positions = window_result_shape(x, window, 1, ceil_mode);
  Sizes after = {0, 0};
  for (int i = 0; i < window.rank(); ++i)
    after.push_back((positions[i + 1] - 1) * window.stride[i] +
                    (window.size[i] - 1) * window.dilation[i] + 1 - window.pad_before[i] -
                    x.shape()[i + 2]);
  Value result = pad(x, Dims{0, 0} + window.pad_before, after, Edge::constant, scalar(x, fill));
  for (int i = 0; i < window.rank(); ++i)
    result = windows(result, i + 2, window.size[i], window.stride[i], window.dilation[i]);
  return result;
}

Value pool(Pool::Kind kind, const Value& x, const Window& window, bool ceil_mode) {
  check_window(x, window);
  // f32 holds every value of the narrow integers, which only a maximum accepts.
  if (kind == Pool::Kind::maximum && !is_float(x.dtype) && size_of(x.dtype) <= 2) {
    return cast(pool(kind, cast(x, DType::f32), window, ceil_mode), x.dtype);
  }
  require_float(x);
  const Sizes shape = window_result_shape(x, window, x.shape()[1], ceil_mode);
  if (x.count() == 0 && shape.product() > 0)
    fail("the input {} has an empty spatial axis, so every window is empty", x.shape());
  const Value image = row_major(to_channels_last(x));
  return from_channels_last(x.graph->emit(x.dtype, Layout::row_major(shape),
                                          Step{.primitive = Pool{kind, window},
                                               .inputs = {image.operand()},
                                               .epilogue = Formula::of_result(x.dtype)}));
}

}  // namespace tilewright::ops
