// The named exports, which are also the members of the default one.

export { type Env, env } from "./env.js";
export * from "./extras.js";
export type * from "./image-types.js";
export { InferenceSession } from "./session.js";
export type * from "./session-types.js";
export { Tensor } from "./tensor.js";
export type {
  OnnxValue,
  OnnxValueDataLocation,
  TensorConstructor,
  TensorFactory,
  TensorFromGpuBufferOptions,
  TypedTensor,
} from "./tensor-types.js";
