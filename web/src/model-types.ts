// What a Model takes and gives.

import type { Device, DeviceName } from "./device.js";
import type { DType } from "./dtype.js";
import type { FileOptions } from "./sources.js";
import type { Shape, Tensor } from "./tensor.js";

export interface ModelOptions extends FileOptions {
  device?: Device | DeviceName;
  /** Loads and runs it in a worker of its own, so that the page stays live. Inputs and outputs cross through the host. */
  worker?: boolean;
  /** What `tune` gave on an earlier visit. One for another device is ignored, with a warning. */
  tuning?: Tuning | null;
}

export interface TuneOptions {
  /** Of typical inputs, as for `explain`. Each winner serves a class of sizes around these. */
  shapes?: Record<string, Shape>;
  /** About how long it may take, 10 by default. The likeliest gains are tried first. */
  seconds?: number;
  /** From 0 to 1. */
  onProgress?: (share: number) => void;
  /** Once it is aborted, the call rejects with its reason, and the model stays as it was. */
  signal?: AbortSignal;
}

/** The fastest variants of kernels on one device. It survives `JSON.stringify`. */
export interface Tuning {
  version: 1;
  device: string;
  winners: Record<string, string>;
}

/** What a model declares about an input or an output. A name in `shape` is an open size. */
export interface ValueInfo {
  name: string;
  dtype: DType;
  shape?: (number | string)[];
}

/** What a model's file says about itself. */
export interface ModelMetadata {
  producerName: string;
  producerVersion: string;
  domain: string;
  version?: bigint;
  description: string;
  graphName: string;
  graphDescription: string;
  /** The author's own, ONNX's `metadata_props`. */
  properties: Record<string, string>;
}

export interface RunOptions {
  /** If this names any, the run gives only those and the ones in `out`, and does not do the work that only the others need. */
  outputs?: readonly string[];
  /** Tensors on the model's device to write outputs to, each with its result's type and shape. */
  out?: Record<string, Tensor>;
  /** Once it is aborted, the run rejects with its reason. */
  signal?: AbortSignal;
  /** For a model in a worker, hands over the buffers of host inputs with no copy, which leaves them empty here. */
  transfer?: boolean;
}

/** One kernel launch, and the ONNX nodes that it covers. */
export interface Dispatch {
  primitive: string;
  variant: string;
  shape: number[];
  nodes: string[];
}

/** What a run does. The peak counts weights, inputs, outputs and working memory. */
export interface Explanation {
  dispatches: Dispatch[];
  weightBytes: number;
  peakBytes: number;
}

/** A tensor, or host data, which by default has the type that the model declares. */
export type Input = Tensor | { data: ArrayBufferView; shape: Shape; dtype?: DType };
