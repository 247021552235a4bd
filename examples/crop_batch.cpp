// Crops each image of a padded batch and turns it from interleaved to planar, with the arguments
// that AMD RPP's rppt_transpose takes. Usage: crop_batch [DEVICE]
#include <tilewright/tilewright.h>

#include <iostream>
#include <numeric>

namespace tw = tilewright;

// The fields of RPP's RpptGenericDesc that matter here.
struct Descriptor {
  int64_t offset_in_bytes;
  std::vector<int64_t> dims, strides;
};

// `roi` has, for each sample, the begin of each axis and then the length of each.
void transpose_as_rpp(const tw::Tensor& source, const Descriptor& from, const tw::Tensor& target,
                      const Descriptor& to, const tw::Axes& permutation,
                      const std::vector<uint32_t>& roi) {
  const auto rank = std::ssize(permutation);
  std::vector<tw::Shape> begins;
  std::vector<tw::Shape> sizes;
  for (auto sample = roi.begin(); sample != roi.end(); sample += 2 * rank) {
    begins.emplace_back(sample, sample + rank);
    sizes.emplace_back(sample + rank, sample + 2 * rank);
  }
  tw::transpose_regions(source.strided(from.dims, from.strides, from.offset_in_bytes), permutation,
                        begins, sizes, target.strided(to.dims, to.strides, to.offset_in_bytes));
}

int main(int count, char** arguments) try {
  const tw::Device device(count > 1 ? arguments[1] : "auto");
  // Two images of 3 by 4 pixels of 3 channels, after a header of 5 bytes, with rows padded to 16.
  std::vector<uint8_t> pixels(101);
  std::iota(pixels.begin(), pixels.end(), 0);
  const auto source = tw::Tensor::from(pixels, {101}, device);
  const auto target = tw::Tensor::from(std::vector<uint8_t>(24), {24}, device);
  transpose_as_rpp(source, {5, {2, 3, 4, 3}, {48, 16, 3, 1}}, target,
                   {0, {2, 3, 2, 2}, {12, 4, 2, 1}}, {2, 0, 1},
                   {1, 1, 0, 2, 2, 3, 0, 2, 0, 1, 2, 3});
  for (const int value : target.to_vector<uint8_t>()) std::cout << value << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
