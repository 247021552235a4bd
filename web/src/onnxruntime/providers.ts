// Loads a session's model where its execution providers ask for it.

import { findAdapter, requestDevice } from "../adapter.js";
import { Device } from "../device.js";
import { fail } from "../error.js";
import { Model } from "../model.js";
import type { Source } from "../sources.js";
import { NoWorker } from "../worker/channel.js";
import { env } from "./env.js";
import type { ExecutionProviderOption, SessionOptions } from "./session-types.js";

// What has been put in `env`, and so is not the caller's.
const opened: { device?: GPUDevice; adapter?: GPUAdapter } = {};
// An adapter gives only one device.
const devicesOfAdapters = new WeakMap<GPUAdapter, Promise<GPUDevice>>();
let fallback: Promise<GPUDevice> | undefined;

function callers<Name extends "device" | "adapter">(name: Name): (typeof opened)[Name] {
  return env.webgpu[name] === opened[name] ? undefined : env.webgpu[name];
}

async function openFallback(): Promise<GPUDevice> {
  const forget = () => (fallback = undefined);
  try {
    const adapter =
      (await findAdapter({ forceFallbackAdapter: true })) ??
      fail("forceFallbackAdapter is set, and WebGPU has no such adapter here");
    const device = await requestDevice(adapter, [], false);
    void device.lost.then(forget);
    return device;
  } catch (error) {
    forget();
    throw error;
  }
}

async function deviceOfAdapter(): Promise<GPUDevice | undefined> {
  const adapter = callers("adapter");
  if (!adapter && env.webgpu.forceFallbackAdapter) return (fallback ??= openFallback());
  if (adapter && !devicesOfAdapters.has(adapter))
    devicesOfAdapters.set(adapter, requestDevice(adapter, [], false));
  return adapter && devicesOfAdapters.get(adapter);
}

async function openWebGpu(name: "auto" | "webgpu", given?: GPUDevice): Promise<Device> {
  const own = given ?? callers("device");
  const gpuDevice = own ?? (await deviceOfAdapter());
  const powerPreference = env.webgpu.powerPreference === "low-power" ? "low-power" : undefined;
  const device = await Device.open(name, { gpuDevice, powerPreference });
  if (!own && device.gpuDevice) {
    env.webgpu.device = opened.device = device.gpuDevice;
    if (device.adapter) env.webgpu.adapter = opened.adapter = device.adapter;
  }
  return device;
}

/** As in onnxruntime-web, a count that makes no sense is the default. */
function openCpu(): Promise<Device> {
  const { numThreads = 0 } = env.wasm;
  const isSound = Number.isInteger(numThreads) && numThreads > 0;
  return Device.open("cpu", isSound ? { threads: numThreads } : {});
}

export function locationsOf({ preferredOutputLocation = "cpu" }: SessionOptions): string[] {
  return typeof preferredOutputLocation === "string"
    ? [preferredOutputLocation]
    : Object.values(preferredOutputLocation);
}

async function deviceFor(options: SessionOptions): Promise<Device> {
  const providers = options.executionProviders ?? [];
  if (providers.length === 0) {
    const needsGpu = callers("device") || locationsOf(options).includes("gpu-buffer");
    return needsGpu ? openWebGpu("auto") : openCpu();
  }
  const reasons: string[] = [];
  for (const entry of providers) {
    const provider: ExecutionProviderOption = typeof entry === "string" ? { name: entry } : entry;
    try {
      if (!["webgpu", "wasm", "cpu"].includes(provider.name))
        fail(`Tilewright has no provider "${provider.name}"`);
      const device = await (provider.name === "webgpu"
        ? openWebGpu("webgpu", provider.device)
        : openCpu());
      if (reasons.length > 0)
        console.warn(`tilewright: using ${provider.name}, since ${reasons.join("; ")}`);
      return device;
    } catch (error) {
      reasons.push((error as Error).message);
    }
  }
  fail(`no execution provider is available: ${reasons.join("; ")}`);
}

/** `env.wasm.proxy` moves a page's CPU sessions to workers. A GPU's work does not hold the page up, and its buffers could not cross. */
export async function loadFor(
  options: SessionOptions,
  source: Source,
  externalData: Record<string, Source>,
): Promise<Model> {
  const opening = deviceFor(options);
  if (env.wasm.proxy && globalThis.document && (await opening).kind === "cpu") {
    try {
      return await Model.loadOn(opening, source, { externalData, worker: true });
    } catch (error) {
      if (!(error instanceof NoWorker)) throw error;
      console.warn(`tilewright: env.wasm.proxy is passed over, since ${error.message}`);
    }
  }
  // After a loss, `env` is read again and no other provider is tried. A closure would keep the caller's bytes alive.
  const providers = (options.executionProviders ?? []) as ExecutionProviderOption[];
  const given = providers.find(({ name }) => name === "webgpu")?.device;
  return Model.loadOn(opening, source, { externalData }, openWebGpu.bind(null, "webgpu", given));
}
