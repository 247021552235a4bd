// The time of a call on a tiny tensor, from C++.
#include <tilewright/tilewright.h>

#include <algorithm>
#include <chrono>
#include <iostream>

namespace tw = tilewright;

namespace {

template <class Call>
void report(const char* name, const Call& call) {
  constexpr int kCalls = 200000;
  std::array<double, 5> nanoseconds{};
  for (double& each : nanoseconds) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    each =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
        kCalls;
  }
  std::ranges::sort(nanoseconds);
  std::cout << name << ": " << static_cast<int>(nanoseconds[2]) << " ns\n";
}

}  // namespace

int main() try {
  const auto x = tw::Tensor::from(std::vector<float>(16, 1), {4, 4}, "cpu");
  const tw::Axes axes = {1, 0};
  report("transpose [4,4]", [&] { tw::transpose(x, axes); });
  report("add [4,4]", [&] { tw::add(x, x); });
  report("sum [4,4]", [&] { tw::sum(x); });
  report("matmul [4,4]", [&] { tw::matmul(x, x); });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
