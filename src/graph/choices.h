// Overrides of a back end's choice of variant: measured winners, or one kind forced for a test or a
// benchmark.
#pragma once

#include <map>
#include <string>

#include "primitive/backend.h"

namespace tilewright::graph {

struct Choices {
  // Each step takes its first variant whose name has these words, if any does.
  std::string forced = {};
  // From the signature of a step or of a class to a variant's name, which is empty for the default.
  std::map<std::string, std::string> tuned = {};
  std::vector<Step>* seen = nullptr;  // Receives each step that is planned.
  std::vector<std::string> skipped_passes = {};
  Form form = Form::by_use;

  // Empty, or one of the variants that the back end offers for the step.
  std::string variant_for(const Step& step, const Backend& backend) const;
};

// The same for steps that take the same time.
std::string signature_of(const Step& step);
// The same for steps whose fixed sizes are within a factor of 2, and open ones of 8.
std::string class_signature_of(const Step& step);

}  // namespace tilewright::graph
