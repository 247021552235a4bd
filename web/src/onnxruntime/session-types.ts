// The options of onnxruntime-web's sessions and runs.

import type { GpuDevice } from "../globals.js";
import type { Source } from "../sources.js";
import type { LoraAdapter } from "./extras.js";
import type { OnnxValueDataLocation } from "./tensor-types.js";

export type FileType = Source;
export type ExternalDataFileDescription = { path: string; data: Source };
export type ExternalDataFileType = ExternalDataFileDescription | string | Blob;

export interface OnnxModelOptions {
  externalData?: readonly ExternalDataFileType[];
}

export interface ExecutionProviderOption {
  readonly name: string;
  /** For "webgpu", your own device. Any other setting is a hint, and has no effect. */
  device?: GpuDevice;
  [hint: string]: unknown;
}

interface Hints {
  logSeverityLevel?: number;
  logVerbosityLevel?: number;
  extra?: Record<string, unknown>;
}

export interface SessionOptions extends OnnxModelOptions, Hints {
  /** The first that is at hand is taken. With none, that is "wasm". */
  executionProviders?: readonly (string | { readonly name: string } | ExecutionProviderOption)[];
  preferredOutputLocation?:
    | OnnxValueDataLocation
    | { readonly [output: string]: OnnxValueDataLocation };
  freeDimensionOverrides?: { readonly [dimension: string]: number };
  // The rest are hints too.
  graphOptimizationLevel?: "disabled" | "basic" | "extended" | "layout" | "all";
  executionMode?: "sequential" | "parallel";
  intraOpNumThreads?: number;
  interOpNumThreads?: number;
  enableCpuMemArena?: boolean;
  enableMemPattern?: boolean;
  enableGraphCapture?: boolean;
  enableProfiling?: boolean;
  profileFilePrefix?: string;
  optimizedModelFilePath?: string;
  logId?: string;
}

export interface RunOptions extends Hints {
  tag?: string;
  terminate?: boolean;
  activeLoraAdapters?: readonly LoraAdapter[];
}
