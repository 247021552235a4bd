// Values known before a run: weights, literals, and whatever is computed from those alone.
//
// A graph is built anew for each set of input shapes. The store makes equal requests give the same
// constant, so a weight is packed and uploaded once however many plans use it.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "primitive/backend.h"

namespace tilewright::graph {

// Not thread-safe: constants are only touched while planning, which is done under a lock.
class Constant {
 public:
  // Steps over the slots of `inputs`, and then one more for the result.
  struct Recipe {
    std::vector<Step> steps;
    std::vector<std::shared_ptr<Constant>> inputs;
  };

  explicit Constant(std::span<const std::byte> contents);
  Constant(int64_t bytes, Recipe recipe, Backend& host)
      : bytes_(bytes), recipe_(std::move(recipe)), evaluator_(&host) {}

  int64_t bytes() const { return bytes_; }
  std::shared_ptr<Buffer> on_host();
  // A constant serves one device. A large one leaves host memory once it is there.
  std::shared_ptr<Buffer> on(Backend& device);

 private:
  int64_t bytes_;
  Recipe recipe_;
  Backend* evaluator_ = nullptr;  // Null unless it has a recipe.
  Backend* device_ = nullptr;
  std::shared_ptr<Buffer> host_buffer_, device_buffer_;
};

class ConstantStore {
 public:
  explicit ConstantStore(Backend& host) : host_(host) {}

  std::shared_ptr<Constant> literal(std::span<const std::byte> contents);
  // It is computed when first needed.
  std::shared_ptr<Constant> derive(int64_t bytes, Constant::Recipe recipe);

 private:
  // Addresses identify the inputs, which live for as long as the constant made from them does.
  using RecipeKey = std::pair<std::vector<const Constant*>, std::vector<Step>>;

  void forget_unused();

  Backend& host_;
  std::map<std::string, std::weak_ptr<Constant>> literals_;
  std::map<RecipeKey, std::weak_ptr<Constant>> derived_;
  size_t next_sweep_ = 0;
};

}  // namespace tilewright::graph
