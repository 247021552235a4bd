// What the subcommands share: reading their options, and printing.
#pragma once

#include <nlohmann/json.hpp>

#include "commands.h"
#include "core/text.h"

namespace tilewright::cli {

using Json = nlohmann::ordered_json;

template <class... Arguments>
void print(fmt::string_view pattern, const Arguments&... arguments) {
  std::puts(text(pattern, arguments...).c_str());
}

void print_json(const Json& report);
std::string json_text(const Json& report);
std::string describe(const Device& device);

Model::Shapes shapes_of(const Model& model, const Options& options);
// The files that the options name.
Model::Tensors given_inputs(const Model& model, const Options& options);
// With the rest made up: floats are seeded noise, and all else is 1, which is a sound mask, index
// or length.
Model::Tensors complete_inputs(const Model& model, const Options& options);

}  // namespace tilewright::cli
