// See index.d.ts.
/// <reference types="@webgpu/types" />

export * from "../dist/onnxruntime/index.js";
export { default } from "../dist/onnxruntime/index.js";
