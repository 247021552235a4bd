// It uses onnxruntime-web's types as packages do. It is only type-checked.

import * as ort from "onnxruntime-web";
import { env, InferenceSession, Tensor, type TypedTensor } from "onnxruntime-web/webgpu";
import type { Env, OnnxValue } from "onnxruntime-web/wasm";
import type { TensorConstructor } from "onnxruntime-web/all";

export const version: string | undefined = env.versions.web;
export const flags: Env.WebAssemblyFlags = { numThreads: 4, proxy: false, wasmPaths: "/" };
export const make: TensorConstructor = ort.Tensor;

export async function classify(pixels: Float32Array): Promise<number> {
  env.webgpu.powerPreference = "low-power";
  const providers: InferenceSession.ExecutionProviderConfig[] = [
    { name: "webgpu", preferredLayout: "NHWC" },
    "wasm",
  ];
  const options: InferenceSession.SessionOptions = {
    executionProviders: providers,
    graphOptimizationLevel: "all",
    preferredOutputLocation: { cache: "gpu-buffer" },
  };
  const session: InferenceSession = await InferenceSession.create("model.onnx", options);
  const image: TypedTensor<"float32"> = new Tensor("float32", pixels, [1, 3, 8, 8]);
  const ids: TypedTensor<"int64"> = new Tensor("int64", [1n, 2n]);
  const feeds: InferenceSession.FeedsType = { image, ids };
  const results: InferenceSession.ReturnType = await session.run(feeds, ["scores"], { tag: "a" });
  const scores: OnnxValue = results.scores;
  const [type, location]: [Tensor.Type, Tensor.DataLocation] = [scores.type, scores.location];
  const data: Tensor.DataType = await scores.getData();
  return image.data[0] + Number(ids.data[0]) + data.length + type.length + location.length;
}
