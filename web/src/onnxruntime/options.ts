// onnxruntime-web's options, and which of their values can be honoured.

import { Device } from "../device.js";
import { checkOptions, fail } from "../error.js";
import type { Source } from "../loading.js";

export type Location = "cpu" | "gpu-buffer";

export interface SessionOptions {
  /** The first that is at hand is taken. Without any, that is a hardware GPU, else the CPU. */
  executionProviders?: readonly (string | { name: string; device?: GPUDevice })[];
  externalData?: readonly (string | Blob | { path: string; data: Source })[];
  preferredOutputLocation?: Location | Record<string, Location>;
  freeDimensionOverrides?: Record<string, number>;
  graphOptimizationLevel?: "all";
  executionMode?: "sequential";
  enableGraphCapture?: boolean;
  enableCpuMemArena?: true;
  enableMemPattern?: true;
  enableProfiling?: false;
  intraOpNumThreads?: 0 | 1;
  interOpNumThreads?: 0 | 1;
  logId?: string;
  logSeverityLevel?: number;
  logVerbosityLevel?: number;
}

export const env: {
  logLevel?: string;
  debug?: boolean;
  /** `wasmPaths` names onnxruntime-web's own files, which are not needed. */
  wasm: {
    numThreads?: number;
    proxy?: boolean;
    simd?: boolean;
    wasmPaths?: unknown;
    initTimeout?: number;
  };
  /** `device` is your own if you set it, and else the one that the first session opened. */
  webgpu: { device?: GPUDevice; powerPreference?: "high-performance" };
} = { wasm: {}, webgpu: {} };

// Any value of these changes nothing that a caller can see: nothing is logged, and every shape has a plan of its own, which is replayed.
const ANY = undefined;
type Rules = Record<string, readonly unknown[] | typeof ANY>;
const LOGGING: Rules = { logSeverityLevel: ANY, logVerbosityLevel: ANY };
const SESSION: Rules = {
  ...LOGGING,
  logId: ANY,
  executionProviders: ANY,
  externalData: ANY,
  preferredOutputLocation: ANY,
  freeDimensionOverrides: ANY,
  enableGraphCapture: ANY,
  graphOptimizationLevel: ["all"],
  executionMode: ["sequential"],
  enableCpuMemArena: [true],
  enableMemPattern: [true],
  enableProfiling: [false],
  intraOpNumThreads: [0, 1],
  interOpNumThreads: [0, 1],
};
export const RUN: Rules = { ...LOGGING, tag: ANY, terminate: [false] };

export function honour(owner: string, options: object, rules: Rules): void {
  checkOptions(owner, options, Object.keys(rules));
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && rules[name]?.includes(value) === false)
      fail(
        `${owner}: ${name} is ${String(value)}, which cannot be honoured; it must be ${rules[name].join(" or ")}`,
      );
  }
}

let opened: Device | undefined; // The one whose GPUDevice was put in `env`.

async function openWebGpu(given: GPUDevice | undefined, name: "auto" | "webgpu"): Promise<Device> {
  const gpuDevice =
    given ?? (env.webgpu.device === opened?.gpuDevice ? undefined : env.webgpu.device);
  const device = await Device.open(name, { gpuDevice });
  if (!gpuDevice && device.gpuDevice) env.webgpu.device = (opened = device).gpuDevice;
  return device;
}

export async function deviceFor(options: SessionOptions): Promise<Device> {
  honour("InferenceSession", options, SESSION);
  honour("env", env, { logLevel: ANY, debug: ANY, wasm: ANY, webgpu: ANY });
  honour("env.wasm", env.wasm, {
    numThreads: [0, 1],
    proxy: [false],
    simd: [true],
    wasmPaths: ANY,
    initTimeout: [0],
  });
  honour("env.webgpu", env.webgpu, { device: ANY, powerPreference: ["high-performance"] });
  const { executionProviders = [], preferredOutputLocation = "cpu" } = options;
  for (const location of typeof preferredOutputLocation === "string"
    ? [preferredOutputLocation]
    : Object.values(preferredOutputLocation))
    honour(
      "InferenceSession",
      { preferredOutputLocation: location },
      { preferredOutputLocation: ["cpu", "gpu-buffer"] },
    );
  if (executionProviders.length === 0) return openWebGpu(undefined, "auto");

  const reasons: string[] = [];
  for (const entry of executionProviders) {
    const provider = typeof entry === "string" ? { name: entry } : entry;
    const isKnown = ["webgpu", "wasm", "cpu"].includes(provider.name);
    if (isKnown)
      checkOptions(
        provider.name,
        provider,
        provider.name === "webgpu" ? ["name", "device"] : ["name"],
      );
    try {
      if (!isKnown) fail(`Tilewright has no provider "${provider.name}"`);
      const device = await (provider.name === "webgpu"
        ? openWebGpu(provider.device, "webgpu")
        : Device.open("cpu"));
      if (reasons.length > 0)
        console.warn(`tilewright: using ${provider.name}, since ${reasons.join("; ")}`);
      return device;
    } catch (error) {
      reasons.push((error as Error).message);
    }
  }
  fail(`no execution provider is available: ${reasons.join("; ")}`);
}
