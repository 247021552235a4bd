// The execution provider of one session: it claims parts of a graph, and runs each as a model.
#pragma once

#include <set>
#include <string>

#include "ort.h"
#include "tilewright/device.h"

namespace tilewright::ep {

class Provider : public OrtEp {
 public:
  Provider(const Device& device, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);

  Device device_;
  Ort::Logger logger_;
  std::set<std::string> model_inputs_;
};

}  // namespace tilewright::ep
