// WGSL names only the values that need a name.
#include <gtest/gtest.h>

#include "gpu/builder/builder.h"
#include "gpu/builder/wgsl.h"

namespace tilewright::testing {

namespace {

using gpu::Builder;
using gpu::Val;
using gpu::Variable;

// How many values the shader names. `body` is given a function that stores one.
using Store = std::function<void(Val)>;
int64_t names_in(const std::function<void(Builder&, const Store&)>& body) {
  Builder kernel("test", DType::u32, {});
  const gpu::Memory output = kernel.output();
  body(kernel, [&](Val value) { output.store(kernel.thread(), 4, {&value, 1}); });
  const std::string source = gpu::print_wgsl(std::move(kernel).finish(), {});
  int64_t count = 0;
  for (size_t at = 0; (at = source.find("let v", at + 1)) != std::string::npos;) ++count;
  return count;
}

TEST(Folding, NamesAValueOnlyIfItIsReadAgainOrLater) {
  EXPECT_EQ(0, names_in([](Builder& kernel, const Store& store) {
              store((kernel.thread() * 3 + 1) ^ (kernel.thread() * 5));
            }));
  EXPECT_EQ(1, names_in([](Builder& kernel, const Store& store) {
              const Val twice = kernel.thread() * 3;
              store(twice * twice);
            }));
  EXPECT_EQ(1, names_in([](Builder& kernel, const Store& store) {
              const Val before = kernel.thread() * 3;
              kernel.loop(0, kernel.thread(), 1, [&](Val) { store(before); });
            }));
}

TEST(Folding, CopiesAVariableOnlyIfItChangesBeforeTheLastRead) {
  EXPECT_EQ(0, names_in([](Builder& kernel, const Store& store) {
              const Variable x(kernel.thread());
              x.set(x.get() + 1);
              store(x.get());
            }));
  EXPECT_EQ(1, names_in([](Builder& kernel, const Store& store) {
              const Variable x(kernel.thread());
              const Val old = x.get();
              x.set(old + 1);
              store(old + x.get());
            }));
  // The change comes after the read, but before that of the next round.
  EXPECT_EQ(1, names_in([](Builder& kernel, const Store& store) {
              const Variable x(kernel.thread());
              const Val old = x.get();
              kernel.loop(0, kernel.thread(), 1, [&](Val round) {
                store(old);
                x.set(round);
              });
              store(x.get());
            }));
}

}  // namespace

}  // namespace tilewright::testing
