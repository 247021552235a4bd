// The execution provider of one session: it claims parts of a graph, and runs each as a model.
#pragma once

#include "ort.h"
#include "tilewright/device.h"

namespace tilewright::ep {

class Provider : public OrtEp {
 public:
  Provider(const Device& device, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) const;

  Device device_;
  Ort::Logger logger_;
};

}  // namespace tilewright::ep
