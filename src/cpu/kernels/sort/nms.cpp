// Greedy non-maximum suppression (NMS) of boxes that are already sorted by score: a box is kept if
// its IoU with each box kept before it is at most the threshold.
#include <bit>

#include "cpu/kernels/common/by_rows.h"

namespace tilewright::cpu {

namespace {

using Corners = std::array<float, 4>;

bool overlap(const Corners& a, const Corners& b, float threshold) {
  const auto area = [](const Corners& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto side = [&](int i) {
    return std::max(std::min(a[i + 2], b[i + 2]) - std::max(a[i], b[i]), 0.0F);
  };
  const float common = side(0) * side(1);
  return common > 0 && common / (area(a) + area(b) - common) > threshold;
}

}  // namespace

std::unique_ptr<Kernel> plan_suppress(Chooser& chooser, const Step& step) {
  return by_rows(
      chooser, step,
      [rule = std::get<Suppress>(step.primitive), length = step.output.layout.shape[1]](
          const Addresses& addresses, int64_t row) {
        const auto threshold = std::bit_cast<float>(static_cast<uint32_t>(rule.threshold));
        const Corners* boxes = reinterpret_cast<const Corners*>(addresses[0]) + row * length;
        const int64_t count = reinterpret_cast<const int32_t*>(addresses[1])[row];
        uint32_t* flags = reinterpret_cast<uint32_t*>(addresses[2]) + row * length;
        std::vector<Corners> kept;
        for (int64_t i = 0; i < length; ++i) {
          flags[i] =
              i < count && std::ssize(kept) < rule.most &&
              std::ranges::none_of(
                  kept, [&](const Corners& box) { return overlap(boxes[i], box, threshold); });
          if (flags[i] != 0) kept.push_back(boxes[i]);
        }
      });
}

}  // namespace tilewright::cpu
