// Transformers.js takes this in place of its own runtime, if it is set before that is imported.

import * as ort from "tilewright/onnxruntime";

globalThis[Symbol.for("onnxruntime")] = ort;
const pipelines = await import("./pipelines.js");

export const { useHub, embed } = pipelines;
