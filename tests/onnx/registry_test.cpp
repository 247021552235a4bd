#include "onnx/registry.h"

#include <gtest/gtest.h>

#include "core/platform.h"

namespace tilewright::onnx {

namespace {

TEST(Registry, IsWhatTheDocsList) {
  const SharedBytes file = map_file(TILEWRIGHT_SOURCE_DIR "/docs/operators.md");
  const std::string page(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  for (const auto family :
       {elementwise_operators(), shape_operators(), reduction_operators(), linear_operators()}) {
    std::vector<std::string_view> names;
    for (const Operator& row : family) names.push_back(row.name);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, text("| {} |", join(names)), page);
  }
}

}  // namespace

}  // namespace tilewright::onnx
