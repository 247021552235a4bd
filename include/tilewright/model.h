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

/// What a model's file says about itself.
struct ModelMetadata {
  std::string producer_name, producer_version;  ///< Of the tool that wrote it.
  std::string domain;
  std::optional<int64_t> version;
  std::string description;
  std::string graph_name, graph_description;
  std::map<std::string, std::string> properties;  ///< The author's own, ONNX's metadata_props.
};

struct RunOptions {
  /// The outputs to give, along with those in `out`. Work that only the others need is not done.
  /// Empty means all of them.
  std::vector<std::string> outputs = {};
  /// Tensors to write outputs to, by name, which the run then returns. Each has its result's type
  /// and shape, and is on the model's device or the CPU. It may share memory with an input. After
  /// an error, its elements are unspecified.
  std::map<std::string, Tensor> out = {};
  /// Called on the run's thread between its steps. The run throws once it is true.
  std::function<bool()> is_cancelled = {};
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
  /// The inputs that have a default, which a run may give or leave out. `inputs` has the others.
  const std::vector<ValueInfo>& optional_inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const ModelMetadata& metadata() const;
  Device device() const;

  /// Inputs on the CPU are copied to the model's device. The outputs stay there, and later runs
  /// leave them unchanged.
  Tensors run(const Tensors& inputs) const;
  /// Calls `is_cancelled` on this thread between the steps of the run, and throws once it is true.
  Tensors run(const Tensors& inputs, const std::function<bool()>& is_cancelled) const;
  template <class = void>  // So that `run(inputs, {})` is not ambiguous.
  Tensors run(const Tensors& inputs, const RunOptions& options) const {
    return run_with(inputs, options);
  }

  /// Uploads the weights, and plans and compiles for inputs between these shapes, so that the runs
  /// to come wait for neither. Each is completed as for `explain`. It goes as far as the first size
  /// that depends on data.
  void prepare(const Shapes& smallest, const Shapes& largest) const;

  /// An input that `shapes` leaves out takes its declared shape. There, a named dimension has the
  /// size that another input gives it, else 1.
  Explanation explain(const Shapes& shapes = {}) const;

  /// The source of each GPU kernel for these shapes, by file name. `dialect` is "wgsl", "cuda" or
  /// "hip", and needs no such device.
  std::map<std::string, std::string> emit(const std::string& dialect,
                                          const Shapes& shapes = {}) const;

 private:
  friend struct detail::Access;
  explicit Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}
  Tensors run_with(const Tensors& inputs, const RunOptions& options) const;
  std::shared_ptr<detail::ModelState> state_;
};

}  // namespace tilewright
