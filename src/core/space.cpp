#include "core/space.h"

namespace tilewright {

Space Space::select(const Dims& axes) const {
  Space selected{shape.select(axes), {}};
  selected.strides.reserve(strides.size());
  for (const Dims& operand : strides) selected.strides.push_back(operand.select(axes));
  return selected;
}

Space Space::sorted_by(int operand) const { return select(falling_order(strides[operand])); }

Space Space::merged() const {
  Space result{{}, std::vector<Dims>(strides.size())};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool joins = result.rank() > 0;
    for (int i = 0; joins && i < operands(); ++i) {
      joins = result.strides[i].back() == strides[i][axis] * shape[axis];
    }
    if (joins) {
      result.shape.back() *= shape[axis];
      for (int i = 0; i < operands(); ++i) result.strides[i].back() = strides[i][axis];
    } else {
      result.shape.push_back(shape[axis]);
      for (int i = 0; i < operands(); ++i) result.strides[i].push_back(strides[i][axis]);
    }
  }
  return result.rank() > 0 ? result : result.pop_axis();
}

Space Space::pop_axis() {
  Space last{{1}, std::vector<Dims>(strides.size(), {0})};
  if (rank() == 0) return last;
  last.shape[0] = shape.pop_back();
  for (int i = 0; i < operands(); ++i) last.strides[i][0] = strides[i].pop_back();
  return last;
}

int64_t Space::offset(int operand, int64_t index) const {
  if (index == 0) return 0;
  int64_t total = 0;
  for (int axis = rank() - 1; axis > 0; --axis) {
    total += index % shape[axis] * strides[operand][axis];
    index /= shape[axis];
  }
  return total + index * strides[operand][0];
}

std::vector<int64_t> Space::offsets(int operand) const {
  std::vector<int64_t> all = {0};
  for (int axis = rank() - 1; axis >= 0; --axis) {
    const size_t inner = all.size();
    all.resize(inner * shape[axis]);
    for (size_t i = inner; i < all.size(); ++i) all[i] = all[i - inner] + strides[operand][axis];
  }
  return all;
}

}  // namespace tilewright
