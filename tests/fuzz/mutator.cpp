// Changes one field of a Protocol Buffers message and keeps the lengths around it right, so that
// most mutants get past the reader and reach the operators.
#include <algorithm>
#include <cstring>
#include <random>

#include "core/text.h"
#include "models.h"
#include "onnx/operators/registry.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tilewright::testing {

namespace {

uint64_t awkward_number(std::mt19937& random) {
  const uint64_t near = random() % 5 - 2;
  const uint64_t size = random() % 3 > 0 ? random() % 8 : (uint64_t{1} << random() % 64) + near;
  return random() % 4 > 0 ? size : 0 - size;
}

// Each field as it is encoded. There are none if this is not a message.
std::vector<std::string> split(const std::string& message) try {
  std::vector<std::string> fields;
  size_t start = 0;
  for (onnx::Fields reader(std::as_bytes(std::span(message))); reader.next();) {
    const size_t end = message.size() - reader.bytes_left();
    fields.push_back(message.substr(start, end - start));
    start = end;
  }
  return fields;
} catch (const Error&) {
  return {};
}

std::string mutate(std::string bytes, std::mt19937& random) {
  std::vector<std::string> fields = split(bytes);
  if (fields.empty()) {
    // A changed name only breaks the graph, unless it is an operator's.
    if (std::ranges::all_of(bytes, [](char c) { return c >= ' '; })) return bytes;
    const uint64_t number = awkward_number(random);
    const size_t width = bytes.size() % 8 == 0 ? 8 : 1;
    if (!bytes.empty())
      std::memcpy(&bytes[random() % (bytes.size() / width) * width], &number, width);
    return bytes;
  }
  // Long fields, which hold most of the others, are chosen more often.
  std::vector<double> weights(fields.size());
  std::ranges::transform(fields, weights.begin(), [](const std::string& one) {
    return static_cast<double>(std::min<size_t>(one.size(), 60));
  });
  std::string& chosen =
      fields[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random)];
  onnx::Fields reader(std::as_bytes(std::span(chosen)));
  reader.next();
  if (const auto action = random() % 90; action < 3) {
    chosen = action == 0 ? "" : chosen + (action == 1 ? chosen : fields[random() % fields.size()]);
  } else if ((chosen[0] & 7) == 0) {
    chosen = field(reader.number(), awkward_number(random));
  } else if ((chosen[0] & 7) == 2 && onnx::find_operator({"", reader.string(), "", {}, {}, {}})) {
    const auto rows = onnx::families()[random() % onnx::families().size()].rows;
    chosen = field(reader.number(), std::string(rows[random() % rows.size()].name));
  } else if ((chosen[0] & 7) == 2) {
    chosen = field(reader.number(), mutate(reader.string(), random));
  } else {
    chosen.back() = static_cast<char>(random());  // A float's sign and exponent.
  }
  return join(fields, "");
}

}  // namespace

}  // namespace tilewright::testing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::mt19937 random(seed);
  const std::string original(data, data + size);
  std::string mutant = original;
  for (int tries = 0; tries < 30 && mutant == original; ++tries)
    mutant = tilewright::testing::mutate(original, random);
  if (seed % 10 == 0 || mutant.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(mutant, data);
  return mutant.size();
}
