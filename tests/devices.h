// The devices that tests run on.
#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "tilewright/tilewright.h"

namespace tilewright::testing {

struct Target {
  std::string label;
  std::string device;
  DeviceOptions options = {};
  int instruction_set = 0;  // On the CPU: how many of the best ones to pass over.
};

const std::vector<Target>& targets();

// Empty if the machine lacks it. The environment variable TILEWRIGHT_REQUIRE names a kind of device
// whose absence is a failure instead.
std::optional<Device> open(const Target& target);

// A test on one target, which is skipped where that is missing.
class OnTarget : public ::testing::Test {
 protected:
  void use(const Target& target);
  void TearDown() override;
  Device device = "cpu";
};

// The same for every target.
class OnDevice : public OnTarget, public ::testing::WithParamInterface<Target> {
 protected:
  void SetUp() override { use(GetParam()); }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEWRIGHT_ON_EVERY_DEVICE(Suite)                           \
  class Suite : public OnDevice {};                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(targets()), \
                           [](const auto& test) { return test.param.label; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tilewright::testing
