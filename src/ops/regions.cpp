#include "ops/regions.h"

#include "ops/shape.h"

namespace tilewright::ops {

Value transpose_regions(const Value& x, const Dims& axes, std::span<const Shape> begins,
                        std::span<const Shape> sizes, const std::optional<Layout>& out) {
  if (x.rank() < 2)
    fail("the input has shape {}; it needs a batch axis and at least one more", x.shape());
  const int rank = x.rank() - 1;
  const int64_t batch = x.shape()[0];
  const Dims permutation = checked_permutation(axes, rank);
  if (std::ssize(begins) != batch || std::ssize(sizes) != batch) {
    fail("there are {} begins and {} sizes; there must be one of each for each of the {} samples",
         begins.size(), sizes.size(), batch);
  }
  Dims whole = {0};
  for (const int64_t axis : permutation) whole.push_back(axis + 1);
  const Value source = transpose(x, whole);
  const Layout target = out.value_or(Layout::row_major(source.shape()));
  if (target.rank() != x.rank() || target.shape[0] != batch)
    fail("out has shape {}; it must have {} samples of {} axes", target.shape, batch, rank);

  Copy copy{.pads = !out};
  bool is_empty = true;
  for (int64_t sample = 0; sample < batch; ++sample) {
    const Dims begin = begins[sample];
    const Dims size = sizes[sample];
    if (begin.size() != rank || size.size() != rank)
      fail("sample {} has begin {} and size {}; each must have one entry for each of its {} axes",
           sample, begin, size, rank);
    int64_t start = 0;
    for (int i = 0; i < rank; ++i) {
      const int64_t axis = permutation[i];
      const int64_t length = x.shape()[axis + 1];
      if (begin[axis] < 0 || size[axis] < 0 || size[axis] > length - begin[axis]) {
        fail(
            "sample {}, axis {}: a region of size {} from {} must lie inside the sample, whose "
            "size is {}",
            sample, axis, size[axis], begin[axis], length);
      }
      if (size[axis] > target.shape[i + 1])
        fail("sample {}, axis {}: a region of size {} must fit in out, which has room for {}",
             sample, axis, size[axis], target.shape[i + 1]);
      start += begin[axis] * x.layout.strides[axis + 1];
    }
    copy.regions.push_back({size.product() > 0 ? start : 0, size.select(permutation)});
    is_empty &= size.product() == 0;
  }
  if (is_empty && out) return x.graph->untouched(x.dtype, target);
  return x.graph->emit(x.dtype, target,
                       Step{.primitive = std::move(copy), .inputs = {source.operand()}});
}

}  // namespace tilewright::ops
