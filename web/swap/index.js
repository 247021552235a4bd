// npm's `overrides` installs this package under the name of the one that it replaces.
import { installed } from "./dist/environment.js";

installed.name = "onnxruntime-web";

export * from "./dist/onnxruntime/index.js";
export { default } from "./dist/onnxruntime/index.js";
