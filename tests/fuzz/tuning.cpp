// Takes any bytes as the CPU's tuning file, and as the contents of one whose checksum is right. A
// model must then give its usual result.
#include "graph/tuning_file.h"

#include "api/state.h"
#include "core/text.h"
#include "models.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tilewright;
  const Device cpu("cpu", {.threads = 1});
  const std::string bytes(data, data + size);
  const std::filesystem::path file = graph::store_tuning(cpu.info(), {{"", "\n" + bytes}});
  detail::Access::state(cpu).set_choices(graph::load_tuning(cpu.info()));
  expect(testing::sums(testing::summing_model(cpu), 4, 1), "the usual result");
  write_file_atomically(file, bytes);
  graph::load_tuning(cpu.info());
  std::filesystem::remove(file);
  return 0;
}
