// Loading and running ONNX models.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright {

namespace detail {
struct ModelState;
}

/// A fixed size, or the name of one that each run chooses. The name may be empty.
using Dimension = std::variant<int64_t, std::string>;

/// What a model declares about an input or an output.
struct ValueInfo {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<Dimension>> shape;  ///< Absent if even the rank is open.
};

/// One kernel launch.
struct Dispatch {
  std::string primitive;           ///< Such as "matmul".
  std::string variant;             ///< How it is scheduled on this device.
  Shape shape;                     ///< Of its result.
  std::vector<std::string> nodes;  ///< The ONNX nodes that it covers.
};

/// What a run with some input shapes does.
struct Explanation {
  std::vector<Dispatch> dispatches;
  int64_t weight_bytes = 0;
  int64_t peak_bytes = 0;  ///< Weights, inputs, outputs and working memory.
};

/// A handle to a model loaded on a device. Several threads may run it at once.
class Model {
 public:
  using Tensors = std::map<std::string, Tensor>;
  using Shapes = std::map<std::string, Shape>;

  /// Throws if the file is damaged, or lists every node that the device cannot run.
  explicit Model(const std::filesystem::path& path, const Device& device = {});
  explicit Model(std::span<const std::byte> bytes, const Device& device = {});

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  Device device() const;

  /// Inputs on the CPU are copied to the model's device. The outputs stay there, and later runs
  /// leave them unchanged.
  Tensors run(const Tensors& inputs) const;
  /// Calls `is_cancelled` on this thread between the steps of the run, and throws once it is true.
  Tensors run(const Tensors& inputs, const std::function<bool()>& is_cancelled) const;

  /// An input that `shapes` leaves out takes its declared shape. There, a named dimension has the
  /// size that another input gives it, else 1.
  Explanation explain(const Shapes& shapes = {}) const;

  /// The source of each GPU kernel for these shapes, by file name. `dialect` is "wgsl", "cuda" or
  /// "hip", and needs no such device.
  std::map<std::string, std::string> emit(const std::string& dialect,
                                          const Shapes& shapes = {}) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace tilewright
