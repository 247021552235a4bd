#include "graph/tuning.h"

#include <chrono>
#include <cstdio>
#include <sstream>

#include "core/sealed_file.h"
#include "primitive/problem.h"

namespace tilewright::graph {

namespace {

constexpr double kBatchSeconds = 0.01;
constexpr int kRounds = 3;
// A smaller lead is noise.
constexpr double kClearLead = 1.05;

SealedFile file_for(const DeviceInfo& device) {
  std::string owner = text("{} {}: {}", device.kind, device.name, join(device.features));
  for (const auto& [name, value] : device.limits) owner += text(", {}={}", name, value);
  return {"tuning", 1, owner};
}

std::map<std::string, std::string> parse(const std::string& contents) {
  std::map<std::string, std::string> winners;
  std::istringstream lines(contents);
  for (std::string signature, variant;
       std::getline(lines, signature, '\t') && std::getline(lines, variant);)
    winners[signature] = variant;
  return winners;
}

}  // namespace

Choices load_tuning(const DeviceInfo& device) {
  const SealedFile file = file_for(device);
  const auto [contents, fault] = file.read();
  if (!fault.empty())
    std::fputs(text("tilewright: warning: ignoring the tuning file \"{}\": {}\n",
                    utf8_of(file.path()), fault)
                   .c_str(),
               stderr);
  return {.tuned = parse(contents.value_or(""))};
}

std::filesystem::path store_tuning(const DeviceInfo& device,
                                   const std::map<std::string, std::string>& winners) {
  const SealedFile file = file_for(device);
  auto all = winners;
  all.merge(parse(file.read().contents.value_or("")));
  std::string contents;
  for (const auto& [signature, variant] : all) contents += text("{}\t{}\n", signature, variant);
  file.write(contents);
  return file.path();
}

Contest time_variants(const Step& step, Backend& backend) {
  // Bytes of 0x3C are ordinary numbers in every type, and spare a CPU its slow paths.
  Step timed = step;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<const Buffer*> slots;
  const auto give_buffer = [&](Operand& operand) {
    const std::vector bytes(operand.layout.end() * size_of(operand.dtype), std::byte{0x3C});
    operand.slot = static_cast<int>(slots.size());
    slots.push_back(buffers.emplace_back(backend.allocate(std::ssize(bytes))).get());
    backend.write(*slots.back(), bytes);
  };
  for_each_input(timed, give_buffer);
  give_buffer(timed.output);

  const auto seconds_for = [&](Program& program, int64_t runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < runs; ++i) program.run(slots);
    backend.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  Contest contest{};
  for (const std::string& variant : backend.variants(timed)) {
    const ScheduledStep scheduled{timed, variant};
    const auto program = backend.compile({&scheduled, 1});
    // Waiting for a device can take longer than many kernels, so a batch must outlast it by far.
    seconds_for(*program, 1);
    const double once = std::min(seconds_for(*program, 1), seconds_for(*program, 1));
    int64_t runs = 1;
    double seconds = once;
    while (seconds < std::max(kBatchSeconds, 8 * once)) seconds = seconds_for(*program, runs *= 2);
    double best = seconds / static_cast<double>(runs);
    const bool is_default = contest.winner.empty();
    for (int round = 0; round < kRounds && (is_default || best < 2 * contest.best_seconds);
         ++round) {
      best = std::min(best, seconds_for(*program, runs) / static_cast<double>(runs));
    }
    if (is_default) contest = {variant, best, best};
    if (best < contest.best_seconds && best * kClearLead < contest.default_seconds)
      contest = {variant, contest.default_seconds, best};
  }
  return contest;
}

}  // namespace tilewright::graph
