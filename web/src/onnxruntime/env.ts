// onnxruntime-web's global settings. Only `wasm.proxy`, `wasm.numThreads` and the choice of a GPU have an effect.

import type { GpuAdapter, GpuDevice } from "../globals.js";

export declare namespace Env {
  type WasmPathPrefix = string;
  type WasmFilePaths = { wasm?: URL | string; mjs?: URL | string };
  type WasmPrefixOrFilePaths = WasmPathPrefix | WasmFilePaths;

  interface WebAssemblyFlags {
    numThreads?: number;
    simd?: boolean | "fixed" | "relaxed";
    /** In a page, each later session on the CPU runs in a worker of its own. */
    proxy?: boolean;
    trace?: boolean;
    initTimeout?: number;
    /** These two name onnxruntime-web's own files, which are not needed. */
    wasmPaths?: WasmPrefixOrFilePaths;
    wasmBinary?: ArrayBufferLike | Uint8Array;
  }

  interface WebGLFlags {
    contextId?: "webgl" | "webgl2";
    matmulMaxBatchSize?: number;
    textureCacheMode?: "initializerOnly" | "full";
    pack?: boolean;
    async?: boolean;
  }

  interface WebGpuProfilingData {
    version: 1;
    kernelId: number;
    kernelType: string;
    kernelName: string;
    programName: string;
    startTime: number;
    endTime: number;
    inputsMetadata: readonly { dims: readonly number[]; dataType: string }[];
    outputsMetadata: readonly { dims: readonly number[]; dataType: string }[];
  }

  interface WebGpuFlags {
    powerPreference?: "low-power" | "high-performance";
    forceFallbackAdapter?: boolean;
    /** Your own if you set it, and else the one that the first session used. So is `device`. */
    get adapter(): GpuAdapter;
    set adapter(value: GpuAdapter | undefined);
    get device(): GpuDevice;
    set device(value: GpuDevice | undefined);
    validateInputContent?: boolean;
    profilingMode?: "off" | "default";
    profiling: { mode?: "off" | "default"; ondata?: (data: WebGpuProfilingData) => void };
  }
}

export interface Env {
  logLevel?: string;
  debug?: boolean;
  trace?: boolean;
  /** The release of onnxruntime-web whose surface this follows. */
  readonly versions: {
    readonly common: string;
    readonly web?: string;
    readonly node?: string;
    readonly "react-native"?: string;
  };
  wasm: Env.WebAssemblyFlags;
  webgl: Env.WebGLFlags;
  webgpu: Env.WebGpuFlags;
  [name: string]: unknown;
}

const FOLLOWED = "1.31.1";

export const env: Env = {
  logLevel: "warning",
  versions: { common: FOLLOWED, web: FOLLOWED },
  // Transformers.js downloads onnxruntime-web's 25 MB from a CDN unless this has a value.
  wasm: { wasmPaths: "./" },
  webgl: {},
  webgpu: { profiling: {} } as Env.WebGpuFlags,
};
