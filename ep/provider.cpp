#include "provider.h"

#include "api/model_state.h"
#include "device_memory.h"
#include "partition.h"
#include "translation.h"

// NOLINTBEGIN(bugprone-unhandled-exception-at-new): status_of handles it
namespace tilewright::ep {

namespace {

Model model_for(Ort::ConstGraph graph, Ort::ConstNode fused, const Device& device,
                const std::set<std::string>& model_inputs) {
  onnx::File file =
      model_of(graph.GetNodes(), writes_of(fused), opsets_of(graph), Constants::copied);
  // ONNX Runtime checks the model's own inputs. The shapes that it infers for the rest are hints.
  for (ValueInfo& input : file.graph.inputs) {
    if (graph.GetParentNode() || !model_inputs.contains(input.name)) input.shape.reset();
  }
  return detail::Access::model(
      std::make_shared<detail::ModelState>(file, detail::Access::state(device)));
}

// A part of the graph, which ONNX Runtime has replaced with one node.
class Part : public OrtNodeComputeInfo {
 public:
  Part(Model model, Ort::ConstNode fused) : OrtNodeComputeInfo{}, model_(std::move(model)) {
    for (size_t place = 0; const Ort::ConstValueInfo& input : fused.GetInputs()) {
      if (std::ranges::count(model_.inputs(), input.GetName(), &ValueInfo::name) > 0)
        places_.emplace(input.GetName(), place);
      ++place;
    }
    ort_version_supported = kOrtVersion;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return status_of([&] { static_cast<Part*>(self)->run(Ort::KernelContext(context)); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

 private:
  void run(const Ort::KernelContext& context) {
    Model::Tensors inputs;
    for (const auto& [name, place] : places_) inputs.emplace(name, load(context.GetInput(place)));
    const Model::Tensors results = model_.run(inputs);
    for (size_t place = 0; const ValueInfo& wanted : model_.outputs()) {
      const Tensor& result = results.at(wanted.name);
      if (result.dtype() != wanted.dtype)
        fail(ErrorCode::internal, "\"{}\" came out as {}, where ONNX Runtime expects {}",
             wanted.name, result.dtype(), wanted.dtype);
      store(context.GetOutput(place++, result.shape()), result);
    }
  }

  Model model_;
  std::map<std::string, size_t> places_;  // Of the model's inputs, among the node's.
};

}  // namespace

Provider::Provider(const Device& device, const OrtLogger* logger)
    : OrtEp{}, device_(device), logger_(logger) {
  ort_version_supported = kOrtVersion;
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** parts, OrtNode**) noexcept {
    return status_of([&] {
      const Provider& provider = *static_cast<Provider*>(self);
      for (size_t i = 0; i < count; ++i) {
        const Ort::ConstNode fused(nodes[i]);
        parts[i] = new Part(
            model_for(Ort::ConstGraph(graphs[i]), fused, provider.device_, provider.model_inputs_),
            fused);
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** parts, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<Part*>(parts[i]);
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool waits) noexcept {
    return status_of([&] {
      if (waits) static_cast<Provider*>(self)->device_.synchronize();
    });
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (!graph.GetParentNode()) {
    for (const Ort::ConstValueInfo& input : graph.GetInputs())
      model_inputs_.insert(input.GetName());
  }
  const auto [parts, refusals] = partition(graph, device_);
  // ONNX Runtime itself warns that there are such nodes.
  for (const std::string& refusal : refusals)
    ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, ("Tilewright leaves " + refusal).c_str());
  OrtNodeFusionOptions options{};
  options.ort_version_supported = kOrtVersion;
  options.drop_constant_initializers = true;  // A part has its own copies.
  for (const std::vector<Ort::ConstNode>& part : parts) {
    const std::vector<const OrtNode*> nodes(part.begin(), part.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                        nodes.size(), &options));
  }
}

}  // namespace tilewright::ep
// NOLINTEND(bugprone-unhandled-exception-at-new)
