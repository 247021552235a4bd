// Lets a page run the case table.
#include <deque>

#include "cases/trial.h"
#include "marshal.h"

namespace tilewright::web {

namespace {

std::deque<testing::Trial> trials;

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const testing::Family& family : testing::kFamilies) names.emplace_back(family.name);
  return names;
}

// Of every `stride`th case.
size_t start_family(size_t family, const Device& device, bool has_variants, int stride) {
  int number = 0;
  testing::kFamilies.at(family).cases([&](const testing::Case& test) {
    if (number++ % stride != 0) return;
    std::ranges::move(testing::start_trials(test, device, has_variants),
                      std::back_inserter(trials));
  });
  return trials.size();
}

std::string next_fault() {
  std::string fault = trials.front().fault();
  trials.pop_front();
  return fault;
}

__attribute__((constructor)) void add_functions() {
  functions().push_back(wrapped("family_names", family_names));
  functions().push_back(wrapped("start_family", start_family));
  functions().push_back(wrapped("next_fault", next_fault));
}

}  // namespace

}  // namespace tilewright::web
