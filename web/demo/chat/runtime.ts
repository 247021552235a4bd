// What Transformers.js gets when it imports onnxruntime-web. A worker's name says which.

async function peer() {
  const ort = await import("onnxruntime-web/webgpu");
  ort.env.wasm.wasmPaths = {}; // With none, Transformers.js fetches its WebAssembly from a CDN.
  return ort;
}

export const { InferenceSession, Tensor, env } = await (self.name === "onnxruntime-web"
  ? peer()
  : import("tilewright/onnxruntime"));
