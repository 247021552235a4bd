// onnxruntime-web's common calls, so that a program moves by changing its import.
/// <reference types="@webgpu/types" preserve="true" />

import { env } from "./options.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export type { SessionOptions } from "./options.js";
export { env, InferenceSession, Tensor };
export default { env, InferenceSession, Tensor };
