// Measures which variant is fastest for each class of step. It never waits, so it serves a browser
// too, and it can be left at any point, since the likeliest gains are tried first:
//
//   while (tuner.queue_batch()) { wait for the device;  tuner.record(the seconds of both); }
#pragma once

#include "graph/choices.h"

namespace tilewright::graph {

class Tuner {
 public:
  struct Contest {
    Step step;
    std::string signature;              // Of its class.
    std::vector<std::string> variants;  // The default is first.
    std::vector<double> seconds = {};   // Of each, or infinity.
    double share = 0;                   // The estimate for all the steps of its class.

    size_t winner() const;  // The default, unless another is clearly faster.
  };

  // Hot forms are what will run. Brief ones rank much the same, and compile in a third of the time.
  Tuner(std::span<const Step> steps, Backend& backend, Form form);
  Tuner(const Tuner&) = delete;
  ~Tuner();

  bool queue_batch();
  void record(double seconds);

  double progress() const { return static_cast<double>(next_) / static_cast<double>(total_); }
  const std::vector<Contest>& contests() const { return contests_; }
  // For Choices::tuned, from those that have been timed.
  std::map<std::string, std::string> winners() const;

 private:
  struct Trial {
    size_t contest, variant;
  };

  ScheduledStep scheduled(const Trial& trial) const;
  void begin(const Trial& trial);

  Backend& backend_;
  Form form_;
  std::vector<Contest> contests_;
  std::vector<Trial> trials_;
  size_t next_ = 0, total_ = 1;

  // Of the trial in hand.
  Trial trial_ = {};
  std::optional<Trial> rematch_;    // A winner that it may have to be compared with again.
  std::optional<Trial> incumbent_;  // The same, which stands until that has been settled.
  std::unique_ptr<Program> program_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::vector<const Buffer*> slots_;
  int64_t runs_ = 0;
  int rounds_ = 0;
};

}  // namespace tilewright::graph
