#include <algorithm>
#include <random>

#include "cases/table.h"

namespace tilewright::testing {

namespace {

// One type of each width. Random bits include NaNs with payloads, which a copy must keep.
constexpr std::array kTypes = {DType::u8, DType::f16, DType::f32, DType::i64};

Case transposing(DType dtype, const Shape& shape, const Axes& axes, int skew = 0) {
  return {text("transpose {} {} by {}", dtype, Dims(shape), Dims(axes)),
          {Array::random_bits(dtype, shape)},
          [=](Inputs inputs, const Out& out) { return transpose(inputs[0], axes, out); },
          [=](const auto& inputs) { return reference::transpose(inputs[0], axes); },
          true,
          skew};
}

}  // namespace

void permutations(const Visit& visit) {
  const std::vector<Shape> shapes = {{},         {7},          {5, 3},       {3, 17, 4},
                                     {8, 16, 8}, {2, 9, 1, 7}, {4, 3, 8, 5}, {3, 4, 2, 5, 7}};
  for (const Shape& shape : shapes) {
    Axes axes = Dims::iota(static_cast<int>(shape.size())).to_vector();
    for (bool more = true; more; more = std::ranges::next_permutation(axes).found) {
      for (const DType dtype : kTypes) visit(transposing(dtype, shape, axes));
    }
  }
}

void transposes(const Visit& visit) {
  for (const DType dtype : kTypes) {
    // Either side of the edges of vectors, register squares and tiles.
    for (const int64_t rows : {2, 3, 4, 5, 7, 16, 31, 33, 64, 120, 129, 136}) {
      for (const int64_t columns : {2, 3, 4, 5, 15, 32, 63, 65, 128, 264})
        visit(transposing(dtype, {rows, columns}, {1, 0}));
    }
    for (const int skew : {0, 1, 3}) {
      visit(transposing(dtype, {3, 72, 136}, {0, 2, 1}, skew));
      visit(transposing(dtype, {2, 75, 67, 3}, {0, 3, 1, 2}, skew));
      visit(transposing(dtype, {2, 3, 75, 67}, {0, 2, 3, 1}, skew));
      visit(transposing(dtype, {2, 37, 19, 64}, {0, 2, 1, 3}, skew));
      visit(transposing(dtype, {41, 53, 3}, {1, 0, 2}, skew));
      visit(transposing(dtype, {5, 7, 1201}, {1, 0, 2}, skew));
      visit(transposing(dtype, {40, 24, 56}, {2, 1, 0}, skew));
      visit(transposing(dtype, {6, 7, 5, 6, 7, 5}, {5, 4, 3, 2, 1, 0}, skew));
      visit(transposing(dtype, {3, 2, 5, 4, 3, 2, 7, 3}, {6, 2, 0, 7, 4, 1, 5, 3}, skew));
    }
    // A few channels, whose pixels are dense only in groups.
    for (const int64_t group : {6, 16, 32, 48}) {
      for (const int64_t channels : {2, 3, 4}) {
        visit(transposing(dtype, {5, channels, 7, group}, {2, 0, 3, 1}));
        visit(transposing(dtype, {7, 5, group, channels}, {1, 3, 0, 2}));
      }
    }
    visit(transposing(dtype, Shape(8, 2), {7, 6, 5, 4, 3, 2, 1, 0}));
    visit(transposing(dtype, Shape(12, 2), {11, 0, 9, 2, 7, 4, 5, 6, 3, 8, 1, 10}));
    visit(transposing(dtype, {3, 0, 5}, {2, 0, 1}));
    visit(transposing(dtype, {701, 523}, {1, 0}));
    // Large enough that each workgroup takes several boxes.
    Case large = transposing(dtype, {3, 1001, 3001 / size_of(dtype) | 1}, {0, 2, 1});
    large.every_variant = false;
    visit(large);
  }
}

void regions(const Visit& visit) {
  const std::vector<std::pair<Shape, Axes>> batches = {{{7, 150, 131}, {1, 0}},
                                                       {{6, 61, 70, 3}, {2, 0, 1}},
                                                       {{9, 21, 72, 3}, {2, 0, 1}},
                                                       {{5, 3, 40, 64}, {1, 2, 0}},
                                                       {{4, 9, 10, 11, 6}, {3, 1, 0, 2}},
                                                       {{4, 33, 50}, {0, 1}},
                                                       {{5, 300}, {0}},
                                                       {{1, 1, 1}, {1, 0}}};
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed)
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(generator() % (most + 1)); };
  for (const DType dtype : kTypes) {
    for (const auto& batch : batches) {
      const Shape& shape = batch.first;
      const Axes& axes = batch.second;
      // The second sample is whole, the third is empty, and axes of 3 are channels and never cut.
      std::vector<Shape> begins(shape[0]);
      std::vector<Shape> sizes(shape[0]);
      for (int64_t sample = 0; sample < shape[0]; ++sample) {
        for (const int64_t length : std::span(shape).subspan(1)) {
          sizes[sample].push_back(sample == 1 || length == 3 ? length : up_to(length));
          begins[sample].push_back(up_to(length - sizes[sample].back()));
        }
        if (sample == 2) sizes[sample].back() = 0;
      }
      for (const bool allocates : {false, true}) {
        visit({text("transpose_regions {} {} by {}", dtype, Dims(shape), Dims(axes)),
               {Array::random_bits(dtype, shape)},
               [=](Inputs inputs, const Out& out) {
                 return transpose_regions(inputs[0], axes, begins, sizes, out);
               },
               [=](const auto& inputs) {
                 return reference::transpose_regions(inputs[0], axes, begins, sizes,
                                                     allocates ? std::byte{0} : kPoison);
               },
               true,
               static_cast<int>(up_to(1)),
               allocates});
      }
    }
  }
}

}  // namespace tilewright::testing
