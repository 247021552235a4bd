// The subcommands of `tilewright`. Each prints its report, and throws Error on failure.
#pragma once

#include <string>
#include <vector>

#include "tilewright/model.h"

namespace tilewright::cli {

struct Options {
  std::string model;
  std::string device = "auto";
  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> shapes;  // NAME=1x128
  std::string output;
  std::string emit;
  std::string target;
  std::string trace = "trace.json";
  double tolerance = 1e-3;
  double seconds = 1;
  bool json = false;
};

void list_devices(const Options& options);
void run(const Options& options);
void explain(const Options& options);
void tune(const Options& options);
void bench(const Options& options);
void profile(const Options& options);
void check(const Options& options);

}  // namespace tilewright::cli
