// A run's options, and the codes of errors. tests/python/test_runs.py has the many cases.
#include "devices.h"
#include "models.h"

namespace tilewright::testing {

namespace {

TILEWRIGHT_ON_EVERY_DEVICE(Runs);

TEST_P(Runs, WriteToTheCallersMemory) {
  const Model model = summing_model(device);
  const Model::Tensors inputs = {{"x", Tensor::from(std::vector<float>(128, 1), {2, 64}, "cpu")}};
  std::vector<float> sums(128);
  const Tensor target = Tensor::wrap({sums.data(), DType::f32, {2, 64}});
  const Model::Tensors results = model.run(inputs, {.outputs = {"y"}, .out = {{"y", target}}});
  EXPECT_EQ(sums, std::vector<float>(128, 64));
  EXPECT_EQ(results.at("y").data(), sums.data());
  EXPECT_EQ(model.run(inputs, {}).at("y").to_vector<float>(), sums);
}

TEST(ErrorCodes, TellFaultsApart) {
  const std::string junk = "junk";
  EXPECT_EQ(code_of([] { summing_model("cpu").run({}); }), ErrorCode::invalid_argument);
  EXPECT_EQ(code_of([&] { Model(std::as_bytes(std::span(junk)), "cpu"); }),
            ErrorCode::invalid_model);
  EXPECT_EQ(code_of([] { Model("no such model.onnx", "cpu"); }), ErrorCode::file);
  EXPECT_EQ(code_of([] { Device("tpu").info(); }), ErrorCode::no_such_device);
  EXPECT_EQ(Error("made as before").code(), ErrorCode::invalid_argument);
}

}  // namespace

}  // namespace tilewright::testing
