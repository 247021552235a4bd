// npm's `overrides` installs this package under the name of the one that it replaces. It depends
// on onnxruntime-common only because Transformers.js imports that, and counts on ONNX Runtime for it.
import { installed } from "./dist/environment.js";

installed.name = "onnxruntime-web";

export * from "./dist/onnxruntime/index.js";
export { default } from "./dist/onnxruntime/index.js";
