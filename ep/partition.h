// Chooses the nodes that we run, and gathers them into as few parts as the others allow.
#pragma once

#include "ort.h"
#include "tilewright/device.h"

namespace tilewright::ep {

struct Partition {
  std::vector<std::vector<Ort::ConstNode>> parts;
  std::vector<std::string> refusals;  // Why each other node is left to ONNX Runtime.
};

Partition partition(Ort::ConstGraph graph, const Device& device);

}  // namespace tilewright::ep
