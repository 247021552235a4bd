#include "reference/array.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "core/dtype.h"

namespace tilewright::reference {

namespace {

std::mt19937_64 generator_for(const Shape& shape) {
  static uint64_t arrays = 0;
  return std::mt19937_64(++arrays + count_of(shape));
}

}  // namespace

Array Array::of(DType dtype, const Shape& shape, const std::vector<Real>& values) {
  Array array{dtype, shape, std::vector<std::byte>(values.size() * size_of(dtype))};
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = is_float(dtype) ? number_bits(static_cast<double>(values[i]), dtype)
                          : values[i] < 0 ? static_cast<int64_t>(values[i])
                                          : static_cast<uint64_t>(values[i]);
    std::memcpy(&array.bytes[i * size_of(dtype)], &bits, size_of(dtype));
  }
  return array;
}

Array Array::random_bits(DType dtype, const Shape& shape) {
  auto generator = generator_for(shape);
  Array array{dtype, shape, std::vector<std::byte>(count_of(shape) * size_of(dtype))};
  for (size_t i = 0; i < array.bytes.size(); i += sizeof(uint64_t)) {
    const uint64_t bits = generator();
    std::memcpy(&array.bytes[i], &bits, std::min(sizeof bits, array.bytes.size() - i));
  }
  return array;
}

Array Array::random(DType dtype, const Shape& shape) {
  auto generator = generator_for(shape);
  Real largest = size_of(dtype) == 8 ? 1e12L : 100;
  if (is_float(dtype)) largest = 1;
  if (dtype == DType::boolean) largest = 2;
  std::uniform_real_distribution<double> uniform(
      is_float(dtype) || is_signed_integer(dtype) ? -1 : 0, 1);
  std::vector<Real> values(count_of(shape));
  for (Real& value : values) value = uniform(generator) * largest;
  return of(dtype, shape, values);
}

Real Array::operator[](int64_t index) const {
  const Number number = read_number(&bytes[index * size_of(dtype)], dtype);
  if (dtype == DType::u64) return static_cast<uint64_t>(std::get<int64_t>(number));
  return std::visit([](auto value) { return static_cast<Real>(value); }, number);
}

std::vector<Real> Array::values() const {
  std::vector<Real> all(size());
  for (int64_t i = 0; i < size(); ++i) all[i] = (*this)[i];
  return all;
}

int64_t count_of(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Real epsilon_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1p-10;
    case DType::bf16: return 0x1p-7;
    case DType::f32: return 0x1p-23;
    case DType::f64: return 0x1p-52;
    default: return 0;
  }
}

void for_each_index(const Shape& shape, const std::function<void(const Shape& index)>& visit) {
  Shape index(shape.size());
  for (int64_t rest = count_of(shape); rest > 0; --rest) {
    visit(index);
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

int64_t position_of(const Shape& index, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position =
        position * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return position;
}

}  // namespace tilewright::reference
