#include "graph/tuning_file.h"

#include <cstdio>
#include <sstream>

#include "core/sealed_file.h"

namespace tilewright::graph {

namespace {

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

}  // namespace tilewright::graph
