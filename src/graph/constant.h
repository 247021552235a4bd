// Values known before a run: weights, literals, and whatever is computed from those alone.
//
// A model has several graphs. The store makes equal requests give the same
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

  // Contents that are kept outside this process's memory, as in a browser's Blob.
  class Remote {
   public:
    virtual ~Remote() = default;
    virtual void fetch(std::span<std::byte> target) const = 0;  // It may throw Pending.
    virtual void upload(const Buffer& target) const = 0;
  };

  // `copied` is told of each stretch of the contents that has been taken.
  explicit Constant(std::span<const std::byte> contents,
                    void (*copied)(std::span<const std::byte>) = nullptr);
  Constant(int64_t bytes, Recipe recipe, Backend& host);
  Constant(int64_t bytes, std::unique_ptr<Remote> remote)
      : bytes_(bytes), stored_bytes_(bytes), is_from_remote_(true), remote_(std::move(remote)) {}

  int64_t bytes() const { return bytes_; }
  bool is_small() const;                // Reading it is cheap.
  int depth() const { return depth_; }  // The longest chain of recipes behind it.
  std::shared_ptr<Buffer> on_host();
  std::vector<Number> numbers(DType dtype, const Layout& layout);
  // A constant serves one device. A large one leaves host memory once it is there, and so do the
  // weights that it only rearranges.
  std::shared_ptr<Buffer> on(Backend& device);
  // Memory that the caller fills with remote contents as they arrive. On a GPU it serves the first
  // use, which may only be to make another constant.
  const Buffer& reserve(Backend& device);

  // The bytes that it keeps alive and that no earlier claim has counted. Weights do not count,
  // since a model needs them whatever plans it keeps.
  int64_t claim();

 private:
  friend class ConstantStore;

  std::shared_ptr<Buffer> evaluate(Backend& device, std::shared_ptr<Buffer> result);
  // `contents` gives this one's. In originals.cpp.
  void drop_originals(const std::shared_ptr<Constant>& contents, Backend& device);
  std::shared_ptr<Buffer> allocate_on(Backend& device) const;
  std::shared_ptr<Buffer> copy_on(Backend& device);
  bool is_computed_on(const Backend& device) const;  // Otherwise it is there, or is copied there.

  int64_t bytes_;
  int64_t stored_bytes_ = 0;  // Of the largest tensor in the model's file that it is made from.
  bool is_claimed_ = false;
  int depth_ = 0;
  bool is_from_remote_ = false;
  Recipe recipe_;
  Backend* evaluator_ = nullptr;  // Null unless it has a recipe.
  std::unique_ptr<Remote> remote_;
  Backend* device_ = nullptr;
  std::shared_ptr<Buffer> host_buffer_, device_buffer_, reserved_;
};

class ConstantStore {
 public:
  explicit ConstantStore(Backend& host) : host_(host) {}

  std::shared_ptr<Constant> literal(std::span<const std::byte> contents);
  // A large one is computed when first needed. A small one that owes nothing to a weight becomes a
  // literal, so that equal shapes are one constant. So does the end of a long chain, which lets go
  // of the chain.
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
