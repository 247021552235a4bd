// Joins lambdas into one visitor, for std::visit.
#pragma once

namespace tilewright {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace tilewright
