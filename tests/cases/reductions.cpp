#include "cases/table.h"

namespace tilewright::testing {

namespace {

using reference::Reduction;

Case reducing(Reduction kind, const Array& x, const Axes& axes, bool every_variant = false,
              int skew = 0) {
  static constexpr std::array<decltype(&sum), 4> kOperations = {sum, mean, max, min};
  const DType dtype = kind == Reduction::sum && !is_float(x.dtype) ? DType::i64 : x.dtype;
  return {
      text("kind {} of {} {} along {}", static_cast<int>(kind), x.dtype, Dims(x.shape), Dims(axes)),
      {x},
      [=](Inputs inputs, const Out& out) {
        return kOperations.at(static_cast<size_t>(kind))(inputs[0], {axes}, out);
      },
      [=](const auto& inputs) { return reference::reduce(kind, inputs[0], axes, dtype); },
      every_variant,
      skew};
}

Case softmaxing(const Array& x, int64_t axis, bool every_variant = false) {
  return {text("softmax {} {} along {}", x.dtype, Dims(x.shape), axis),
          {x},
          [=](Inputs inputs, const Out& out) { return softmax(inputs[0], axis, out); },
          [=](const auto& inputs) { return reference::softmax(inputs[0], axis); },
          every_variant};
}

Case normalising(const Array& x, int64_t axis, bool every_variant = false) {
  const Shape row(x.shape.begin() + axis, x.shape.end());
  return {text("layer_norm {} {} from {}", x.dtype, Dims(x.shape), axis),
          {x, Array::random(x.dtype, row), Array::random(x.dtype, row)},
          [=](Inputs inputs, const Out& out) {
            return layer_norm(inputs[0], {inputs[1], inputs[2], axis}, out);
          },
          [=](const auto& inputs) { return reference::layer_norm(inputs, axis, 1e-5); },
          every_variant};
}

}  // namespace

void reductions(const Visit& visit) {
  const auto floats = [](const Shape& shape) { return Array::random(DType::f32, shape); };
  for (const int64_t length : {1, 2, 3, 4, 7, 8, 31, 32, 33, 127, 256, 257, 1024, 1028, 4099}) {
    visit(reducing(Reduction::sum, floats({37, length}), {1}));
    visit(reducing(Reduction::sum, floats({length, 36}), {0}));
    visit(reducing(Reduction::sum, floats({19, length}), {0}));
  }
  for (const Axes& axes :
       std::vector<Axes>{{}, {0}, {1}, {3}, {0, 2}, {1, 3}, {0, 3}, {0, 1, 2, 3}})
    visit(reducing(Reduction::mean, floats({5, 6, 7, 12}), axes, true));
  visit(reducing(Reduction::sum, floats({1000003}), {0}, true));
  visit(reducing(Reduction::sum, floats({3, 400000}), {1}, true));
  visit(reducing(Reduction::sum, floats({9001, 520}), {0}, true));
  visit(reducing(Reduction::mean, floats({200001, 3}), {0}, true));
  visit(reducing(Reduction::sum, floats({40, 64}), {1}, true, 1));
  visit(reducing(Reduction::sum, floats({3, 0}), {1}));

  for (const DType dtype :
       {DType::f16, DType::bf16, DType::f64, DType::i8, DType::i32, DType::i64, DType::boolean}) {
    for (const int64_t axis : {0, 1}) {
      for (const Reduction kind : {Reduction::sum, Reduction::max, Reduction::min})
        visit(reducing(kind, Array::random(dtype, {70, 136}), {axis}));
    }
  }
  std::vector<Real> values = floats({70, 132}).values();
  values[5] = values[132 * 69 + 131] = std::numeric_limits<Real>::quiet_NaN();
  for (const int64_t axis : {0, 1}) {
    for (const Reduction kind : {Reduction::max, Reduction::min})
      visit(reducing(kind, Array::of(DType::f32, {70, 132}, values), {axis}));
  }
}

void normalisations(const Visit& visit) {
  for (const int64_t length : {1, 2, 5, 16, 33, 128, 384, 1000, 1025, 4100, 16384, 16385}) {
    visit(softmaxing(Array::random(DType::f32, {11, length}), 1, length == 384));
    visit(normalising(Array::random(DType::f32, {11, length}), 1, length == 384));
  }
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64}) {
    visit(softmaxing(Array::random(dtype, {3, 21, 40}), 1, dtype == DType::f32));
    visit(softmaxing(Array::random(dtype, {300, 7}), 0));
    visit(softmaxing(Array::random(dtype, {300, 72}), 1));
    visit(normalising(Array::random(dtype, {5, 6, 28}), 1));
  }
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  visit(softmaxing(Array::of(DType::f32, {4, 2},
                             {-1000, -1000, 0, -kInfinity, 1000, 999, 1,
                              std::numeric_limits<Real>::quiet_NaN()}),
                   1));
  // The square of this overflows f16.
  std::vector<Real> spike(768);
  spike[0] = 795;
  visit(normalising(Array::of(DType::f16, {1, 768}, spike), 1));
}

}  // namespace tilewright::testing
