// A back end offers a step's variants by name, best first, and builds the one that is accepted. So
// one function serves to choose, to list and to force.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace tilewright {

class Chooser {
 public:
  // With an empty name it accepts the first offer. With none it accepts nothing, and only lists.
  explicit Chooser(std::optional<std::string> wanted) : wanted_(std::move(wanted)) {}

  bool offer(const std::string& variant) {
    if (!wanted_ && std::ranges::find(offered_, variant) == offered_.end())
      offered_.push_back(variant);
    if (!wanted_ || has_accepted() || (!wanted_->empty() && *wanted_ != variant)) return false;
    accepted_ = variant;
    return true;
  }

  bool has_accepted() const { return !accepted_.empty(); }
  const std::string& accepted() const { return accepted_; }
  const std::vector<std::string>& offered() const { return offered_; }

 private:
  std::optional<std::string> wanted_;
  std::vector<std::string> offered_;
  std::string accepted_;
};

}  // namespace tilewright
