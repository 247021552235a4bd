// Tensor kernels and ONNX models on WebGPU and WebAssembly SIMD.
/// <reference lib="esnext.disposable" preserve="true" />

export { clearModelCache } from "./cache.js";
export type { Operand, Out, Sizes } from "./calling.js";
export { compile } from "./compile.js";
export { Device, type DeviceInfo, type DeviceName, type DeviceOptions, devices } from "./device.js";
export type { Progress } from "./download.js";
export type { DType, TypedArray } from "./dtype.js";
export { type Configuration, configure } from "./environment.js";
export { type ErrorCode, TilewrightError as Error, TilewrightError } from "./error.js";
export * from "./generated.js";
export * from "./images/index.js";
export type { Source } from "./sources.js";
export { Model } from "./model.js";
export type * from "./model-types.js";
export { type ArrayOptions, asarray, type Nested, type Shape, Tensor } from "./tensor.js";
export * from "./written-out.js";
