#include "reference/loops.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/dtype.h"

namespace tilewright::reference {

namespace {

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t i = 1; i <= b.size(); ++i) {
    if (a[a.size() - i] == 1) a[a.size() - i] = b[b.size() - i];
  }
  return a;
}

Real precision_of(DType dtype) { return epsilon_of(compute_type(dtype)); }

// Rounding errors add up like a random walk, each bounded by the size of the running sum.
Real sum_tolerance(DType dtype, Real squares, int64_t count) {
  return precision_of(dtype) * std::sqrt(squares) * (4 + 2 * std::sqrt(static_cast<Real>(count)));
}

Real activate(Real x, Activation activation) {
  switch (activation) {
    case Activation::relu: return std::max<Real>(x, 0);
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
    case Activation::gelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    default: return x;
  }
}

// A sum of products, and its entry in a result.
struct Dot {
  Real sum = 0, squares = 0;
  int64_t count = 0;

  void add(Real term) {
    sum += term;
    squares += term * term;
    ++count;
  }
  void append_to(Expected& result, Activation activation) const {
    result.values.push_back(activate(sum, activation));
    result.tolerances.push_back(
        sum_tolerance(result.dtype, squares, count) +
        (activation == Activation::none ? 0 : 4 * precision_of(result.dtype)));
    if (result.dtype == DType::f16)
      result.in_pairs.push_back(6 * epsilon_of(DType::f16) * std::sqrt(squares));
  }
};

// The positions in `x` of each row along `axes`, with the rows in row-major order.
std::vector<std::vector<int64_t>> rows_of(const Array& x, const Axes& axes) {
  Shape kept = x.shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  std::vector<std::vector<int64_t>> rows(count_of(kept));
  int64_t position = 0;
  for_each_index(x.shape,
                 [&](const Shape& index) { rows[position_of(index, kept)].push_back(position++); });
  return rows;
}

}  // namespace

Expected transpose(const Array& x, const Axes& axes) {
  Expected result{x.dtype, {}};
  for (const int64_t axis : axes) result.shape.push_back(x.shape[axis]);
  Shape source(axes.size());
  for_each_index(result.shape, [&](const Shape& index) {
    for (size_t i = 0; i < axes.size(); ++i) source[axes[i]] = index[i];
    const auto element = x.bytes.begin() + position_of(source, x.shape) * size_of(x.dtype);
    result.bits.insert(result.bits.end(), element, element + size_of(x.dtype));
  });
  return result;
}

Expected transpose_regions(const Array& x, const Axes& axes, const std::vector<Shape>& begins,
                           const std::vector<Shape>& sizes, std::byte rest) {
  Expected result{x.dtype, {x.shape[0]}, {}, {}, std::vector(x.bytes.size(), rest)};
  for (const int64_t axis : axes) result.shape.push_back(x.shape[axis + 1]);
  const int width = size_of(x.dtype);
  for (int64_t sample = 0; sample < x.shape[0]; ++sample) {
    for_each_index(sizes[sample], [&](const Shape& index) {
      Shape source = {sample};
      Shape target = {sample};
      for (size_t i = 0; i < axes.size(); ++i) {
        source.push_back(begins[sample][i] + index[i]);
        target.push_back(index[axes[i]]);
      }
      std::copy_n(&x.bytes[position_of(source, x.shape) * width], width,
                  &result.bits[position_of(target, result.shape) * width]);
    });
  }
  return result;
}

Expected map(DType dtype, const std::vector<Array>& inputs,
             const std::function<Real(Real, Real)>& function, Real ulps) {
  const Array& a = inputs.front();
  const Array& b = inputs.back();
  Expected result{dtype, broadcast(a.shape, b.shape)};
  for_each_index(result.shape, [&](const Shape& index) {
    result.values.push_back(
        function(a[position_of(index, a.shape)], b[position_of(index, b.shape)]));
    result.tolerances.push_back(ulps * precision_of(dtype) * std::abs(result.values.back()));
  });
  return result;
}

Expected reduce(Reduction kind, const Array& x, const Axes& axes, DType dtype) {
  Expected result{dtype, {}};
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) result.shape.push_back(x.shape[axis]);
  }
  for (const auto& row : rows_of(x, axes)) {
    Dot total;
    Real extreme = row.empty() ? 0 : x[row[0]];
    for (const int64_t i : row) {
      total.add(x[i]);
      if (std::isnan(x[i]) || (kind == Reduction::max ? x[i] > extreme : x[i] < extreme))
        extreme = x[i];
    }
    const Real scale = kind == Reduction::mean ? 1.0L / row.size() : 1;
    const bool is_sum = kind == Reduction::sum || kind == Reduction::mean;
    result.values.push_back(is_sum ? total.sum * scale : extreme);
    result.tolerances.push_back(is_sum ? sum_tolerance(dtype, total.squares, total.count) * scale
                                       : 0);
  }
  return result;
}

Expected softmax(const Array& x, int64_t axis) {
  Expected result{x.dtype, x.shape, x.values(), x.values()};
  for (const auto& row : rows_of(x, {axis})) {
    Real peak = std::numeric_limits<Real>::lowest();
    for (const int64_t i : row) peak = std::max(peak, x[i]);
    Real total = 0;
    for (const int64_t i : row) total += std::exp(x[i] - peak);
    for (const int64_t i : row) {
      result.values[i] = std::exp(x[i] - peak) / total;
      result.tolerances[i] =
          result.values[i] * precision_of(x.dtype) * (8 + std::sqrt(static_cast<Real>(row.size())));
    }
  }
  return result;
}

Expected layer_norm(const std::vector<Array>& inputs, int64_t axis, double epsilon) {
  const Array& x = inputs[0];
  Axes axes;
  for (; axis < std::ssize(x.shape); ++axis) axes.push_back(axis);
  Expected result{x.dtype, x.shape, x.values(), x.values()};
  for (const auto& row : rows_of(x, axes)) {
    Real mean = 0;
    Real variance = 0;
    for (const int64_t i : row) mean += x[i] / row.size();
    for (const int64_t i : row) variance += (x[i] - mean) * (x[i] - mean) / row.size();
    const Real gain = 1 / std::sqrt(variance + epsilon);
    for (int64_t column = 0; const int64_t i : row) {
      result.values[i] = (x[i] - mean) * gain * inputs[1][column] + inputs[2][column];
      result.tolerances[i] = precision_of(x.dtype) *
                             (1 + gain * (std::abs(x[i]) + std::abs(mean))) *
                             (8 + std::sqrt(static_cast<Real>(row.size())));
      ++column;
    }
  }
  return result;
}

Expected matmul(const std::vector<Array>& inputs, Activation activation) {
  const Array& a = inputs[0];
  const Array& b = inputs[1];
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  Shape rows_shape = a.shape;
  Shape columns_shape = b.shape;
  rows_shape.back() = columns_shape[b.shape.size() - 2] = 1;
  Expected result{a.dtype, broadcast(rows_shape, columns_shape)};
  const std::vector<Real> left = a.values();
  const std::vector<Real> right = b.values();
  for_each_index(result.shape, [&](const Shape& index) {
    const int64_t row = position_of(index, rows_shape) * depth;
    const int64_t column =
        position_of(index, columns_shape) / columns * depth * columns + index.back();
    Dot dot;
    for (int64_t k = 0; k < depth; ++k) dot.add(left[row + k] * right[column + k * columns]);
    if (inputs.size() > 2) dot.add(inputs[2][position_of(index, inputs[2].shape)]);
    dot.append_to(result, activation);
  });
  return result;
}

Expected conv2d(const std::vector<Array>& inputs, const Conv2dOptions& options) {
  const Shape& image = inputs[0].shape;
  const Shape& kernel = inputs[1].shape;
  Expected result{inputs[0].dtype, {image[0], kernel[0]}};
  for (const int i : {0, 1}) {
    const int64_t reach = (kernel[2 + i] - 1) * options.dilation[i] + 1;
    result.shape.push_back((image[2 + i] + options.padding[i] + options.padding[2 + i] - reach) /
                               options.stride[i] +
                           1);
  }
  const std::vector<Real> pixels = inputs[0].values();
  const std::vector<Real> weights = inputs[1].values();
  for_each_index(result.shape, [&](const Shape& index) {
    const int64_t first_channel = index[1] / (kernel[0] / options.groups) * kernel[1];
    int64_t weight = index[1] * count_of(kernel) / kernel[0];
    Dot dot;
    for (int64_t channel = first_channel; channel < first_channel + kernel[1]; ++channel) {
      for (int64_t tap = 0; tap < kernel[2] * kernel[3]; ++tap, ++weight) {
        const int64_t y = index[2] * options.stride[0] - options.padding[0] +
                          tap / kernel[3] * options.dilation[0];
        const int64_t x = index[3] * options.stride[1] - options.padding[1] +
                          tap % kernel[3] * options.dilation[1];
        if (y >= 0 && y < image[2] && x >= 0 && x < image[3])
          dot.add(pixels[((index[0] * image[1] + channel) * image[2] + y) * image[3] + x] *
                  weights[weight]);
      }
    }
    if (inputs.size() > 2) dot.add(inputs[2][index[1]]);
    dot.append_to(result, options.activation);
  });
  return result;
}

Expected pool(Reduction kind, const Array& x, int64_t size, int64_t stride, int64_t padding) {
  Expected result{x.dtype, x.shape};
  for (const int i : {2, 3}) result.shape[i] = (x.shape[i] + 2 * padding - size) / stride + 1;
  for_each_index(result.shape, [&](const Shape& index) {
    Dot total;
    Real peak = std::numeric_limits<Real>::lowest();
    for (int64_t tap = 0; tap < size * size; ++tap) {
      const int64_t row = index[2] * stride - padding + tap / size;
      const int64_t column = index[3] * stride - padding + tap % size;
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      const Real pixel = x[position_of({index[0], index[1], row, column}, x.shape)];
      total.add(pixel);
      peak = std::max(peak, pixel);
    }
    result.values.push_back(kind == Reduction::max ? peak : total.sum / total.count);
    result.tolerances.push_back(
        kind == Reduction::max ? 0
                               : sum_tolerance(x.dtype, total.squares, total.count) / total.count);
  });
  return result;
}

Expected attention(const std::vector<Array>& inputs, int64_t window) {
  const std::array data = {inputs[0].values(), inputs[1].values(), inputs[2].values()};
  const Shape& queries = inputs[0].shape;
  const Shape& values = inputs[2].shape;
  const int64_t head = queries[3];
  const int64_t width = values[3];
  Expected result{inputs[0].dtype, {queries[0], queries[1], queries[2], width}};
  for (int64_t query = 0; query < count_of(queries) / head; ++query) {
    const int64_t first_key = query / queries[2] / (queries[1] / values[1]) * values[2];
    const int64_t seen =
        inputs.size() > 3 ? static_cast<int64_t>(inputs[3][query % queries[2]]) : values[2];
    const int64_t skipped = window > 0 ? std::max<int64_t>(seen - window, 0) : 0;
    std::vector<Real> scores;
    for (int64_t key = first_key + skipped; key < first_key + seen; ++key) {
      Real& score = scores.emplace_back();
      for (int64_t k = 0; k < head; ++k)
        score += data[0][query * head + k] * data[1][key * head + k];
      score /= std::sqrt(static_cast<Real>(head));
    }
    const Real largest = scores.empty() ? 0 : std::ranges::max(scores);
    Real total =
        inputs.size() > 4 ? std::exp(inputs[4][query / queries[2] % queries[1]] - largest) : 0;
    std::vector<Real> sums(width);
    for (int64_t key = first_key + skipped; const Real score : scores) {
      const Real weight = std::exp(score - largest);
      total += weight;
      for (int64_t k = 0; k < width; ++k) sums[k] += weight * data[2][key * width + k];
      ++key;
    }
    for (const Real sum : sums) result.values.push_back(sum / total);
    // A mean of values below 1, whose weights may be rounded to the element type. A weight is off
    // by as much as its score is.
    result.tolerances.resize(
        result.values.size(),
        (16 + std::abs(largest)) * precision_of(result.dtype) + epsilon_of(result.dtype) / 2);
  }
  if (result.dtype == DType::f16)
    result.in_pairs.assign(result.values.size(), 2 * epsilon_of(DType::f16));
  return result;
}

Expected linear_attention(const std::vector<Array>& inputs) {
  const Shape& keys = inputs[1].shape;
  const int64_t steps = keys[2];
  const int64_t head = keys[3];
  const int64_t width = inputs[2].shape[3];
  const std::vector<Real> states = inputs[3].values();
  Expected result{DType::f32, {keys[0], keys[1], steps + head, width}};
  for (int64_t item = 0; item < keys[0] * keys[1]; ++item) {
    const auto first = states.begin() + item * head * width;
    std::vector<Real> state(first, first + head * width);
    for (int64_t step = item * steps; step < (item + 1) * steps; ++step) {
      for (int64_t column = 0; column < width; ++column) {
        Real recalled = 0;
        for (int64_t row = 0; row < head; ++row) {
          state[row * width + column] *= inputs[4][step * head + row];
          recalled += inputs[1][step * head + row] * state[row * width + column];
        }
        Real update = inputs[2][step * width + column];
        if (inputs.size() > 5) update = inputs[5][step] * (update - recalled);
        Real output = 0;
        for (int64_t row = 0; row < head; ++row) {
          state[row * width + column] += inputs[1][step * head + row] * update;
          output += inputs[0][step * head + row] * state[row * width + column];
        }
        result.values.push_back(output);
      }
    }
    result.values.insert(result.values.end(), state.begin(), state.end());
  }
  Real largest = 0;
  for (const Real value : result.values) largest = std::max(largest, std::abs(value));
  result.tolerances.assign(result.values.size(),
                           sum_tolerance(DType::f32, largest * largest, head * steps));
  return result;
}

Expected grouped_matmul(const std::vector<Array>& inputs) {
  const Shape& choices = inputs[2].shape;
  const int64_t columns = inputs[1].shape[1];
  const int64_t depth = inputs[1].shape[2];
  Expected result{inputs[0].dtype, {choices[0], choices[1], columns}};
  for_each_index(result.shape, [&](const Shape& index) {
    const auto expert = static_cast<int64_t>(inputs[2][index[0] * choices[1] + index[1]]);
    Dot dot;
    for (int64_t k = 0; k < depth; ++k)
      dot.add(inputs[0][index[0] * depth + k] *
              inputs[1][(expert * columns + index[2]) * depth + k]);
    dot.append_to(result, Activation::none);
  });
  return result;
}

Expected quantised_matmul(const std::vector<Array>& inputs, int bits) {
  const std::vector<Real> left = inputs[0].values();
  const int64_t depth = inputs[0].shape[1];
  const int64_t block = inputs[1].shape[2] * 8 / bits;
  std::vector<Real> weights(inputs[1].shape[0] * depth);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int code = std::to_integer<int>(inputs[1].bytes[i * bits / 8] >> (i * bits % 8));
    const Real zero = inputs.size() > 3 ? inputs[3][i / block] : 1 << (bits - 1);
    weights[i] = (code % (1 << bits) - zero) * inputs[2][i / block];
  }
  Expected result{inputs[0].dtype, {inputs[0].shape[0], inputs[1].shape[0]}};
  for_each_index(result.shape, [&](const Shape& index) {
    Dot dot;
    for (int64_t k = 0; k < depth; ++k)
      dot.add(left[index[0] * depth + k] * weights[index[1] * depth + k]);
    dot.append_to(result, Activation::none);
    // A kernel may take the zero point from a block's sum, and not from each weight.
    result.tolerances.back() *= 4;
    // Matrix units take each weight as an f16.
    if (result.dtype == DType::f16 && result.shape[0] > 4)
      result.tolerances.back() += 2 * epsilon_of(DType::f16) * std::sqrt(dot.squares);
  });
  return result;
}

Expected take(const Array& x, const Array& indices, int64_t axis) {
  Expected result{x.dtype, x.shape};
  result.shape[axis] = indices.size();
  for_each_index(result.shape, [&](Shape index) {
    index[axis] = (static_cast<int64_t>(indices[index[axis]]) + x.shape[axis]) % x.shape[axis];
    const auto element = x.bytes.begin() + position_of(index, x.shape) * size_of(x.dtype);
    result.bits.insert(result.bits.end(), element, element + size_of(x.dtype));
  });
  return result;
}

Expected put_along_axis(const std::vector<Array>& inputs, int64_t axis, bool adds) {
  const Array& x = inputs[0];
  Expected result{x.dtype, x.shape, x.values(), std::vector<Real>(x.size())};
  int64_t number = 0;
  for_each_index(inputs[1].shape, [&](Shape index) {
    index[axis] = (static_cast<int64_t>(inputs[1][number]) + x.shape[axis]) % x.shape[axis];
    const int64_t place = position_of(index, x.shape);
    result.values[place] = (adds ? result.values[place] : 0) + inputs[2][number++];
    if (adds)
      result.tolerances[place] += epsilon_of(x.dtype) * (2 + std::abs(result.values[place]));
  });
  return result;
}

Expected cumulative_sum(const Array& x, int64_t axis) {
  Expected result{x.dtype, x.shape, x.values(), x.values()};
  for (const auto& row : rows_of(x, {axis})) {
    Dot total;
    for (const int64_t i : row) {
      total.add(x[i]);
      result.values[i] = total.sum;
      result.tolerances[i] = sum_tolerance(x.dtype, total.squares, total.count);
    }
  }
  return result;
}

Expected arg_top(const Array& x, int64_t count) {
  const std::vector<Real> values = x.values();
  Expected result{DType::i32, x.shape};
  result.shape.back() = count;
  for (auto row : rows_of(x, {std::ssize(x.shape) - 1})) {
    std::ranges::stable_sort(row, std::greater(), [&](int64_t i) { return values[i]; });
    for (int64_t i = 0; i < count; ++i) result.values.push_back(row[i] % x.shape.back());
  }
  result.tolerances.resize(result.values.size());
  return result;
}

}  // namespace tilewright::reference
