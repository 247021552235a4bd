// Finding and opening the devices that tensors live on.

import * as adapters from "./adapter.js";
import { Bridge } from "./bridge.js";
import { checkOptions, fail } from "./error.js";
import type { GpuDevice } from "./globals.js";
import { call, compiled, heapBytes, load } from "./runtime.js";
import { setThreads } from "./threads.js";

export type DeviceName = "auto" | "webgpu" | "cpu";

export interface DeviceOptions {
  /** Your own device, with whatever features and limits you asked for. */
  gpuDevice?: GpuDevice;
  /** Optional features to leave off. */
  disable?: readonly ("subgroups" | "f16" | "timestamps" | "matrices")[];
  /** "baseline" keeps to WebGPU's default limits, and "compatibility" to those of its compatibility mode. */
  limits?: "adapter" | "baseline" | "compatibility";
  /** Which GPU to take where there are two. The default is "high-performance". */
  powerPreference?: "high-performance" | "low-power";
  /** Of the CPU. There is one such device, so this also changes it for those who have it open. 0 is the default, which follows the number of cores. */
  threads?: number;
}

export interface DeviceInfo {
  /** What opens it. */
  readonly id: "webgpu" | "cpu";
  readonly kind: "webgpu" | "cpu";
  readonly name: string;
  /** A GPU emulated on the CPU, which "auto" never takes. */
  readonly software: boolean;
  readonly features: readonly string[];
  readonly limits: Readonly<Record<string, number>>;
}

const CPU: DeviceInfo & { features: string[]; limits: { threads: number } } = {
  id: "cpu",
  kind: "cpu",
  name: "WebAssembly",
  software: false,
  features: ["simd128"],
  limits: { threads: 1 },
};
const MOST_THREADS = 256;
const NO_ADAPTER = "WebGPU is missing or has no adapter here";

function describe(
  owner: GPUAdapter | GPUDevice,
  info: GPUAdapterInfo,
  features: string[],
  limits?: string,
): DeviceInfo {
  return {
    id: "webgpu",
    kind: "webgpu",
    name: adapters.nameOf(info),
    software: adapters.isSoftware(info),
    features,
    // A browser that lacks the mode gives its usual limits.
    limits: adapters.limitsOf(owner, limits === "compatibility" ? 128 : Infinity),
  };
}

/** Every device that can be opened. */
export async function devices(): Promise<DeviceInfo[]> {
  const adapter = await adapters.findAdapter();
  return adapter ? [describe(adapter, adapter.info, adapters.featuresOf(adapter)), CPU] : [CPU];
}

/** @internal Opens the device that takes a lost one's place. */
export type Reopen = () => Promise<Device>;

const byAddress = new Map<number, Device>();
const byOptions = new Map<string, Promise<Device>>();
const byGpuDevice = new WeakMap<GPUDevice, Map<string, Promise<Device>>>();
let automatic: Device | undefined;
let threading: { asked: number; count: Promise<number> } | undefined;

/** An open device. The same name with the same options gives the same one, until it is lost. */
export class Device implements DeviceInfo {
  declare readonly id: "webgpu" | "cpu";
  declare readonly kind: "webgpu" | "cpu";
  declare readonly name: string;
  declare readonly software: boolean;
  declare readonly features: readonly string[];
  declare readonly limits: Readonly<Record<string, number>>;
  /** @internal */
  readonly address: number;
  /** @internal */
  readonly bridge?: Bridge;
  /** @internal Absent if the GPUDevice is the caller's. */
  adapter?: GPUAdapter;
  /** @internal What opens another like it. */
  options: DeviceOptions = {};
  #cacheLimit?: number;

  private constructor(info: DeviceInfo, address: number, bridge?: Bridge) {
    Object.assign(this, info);
    this.address = address;
    this.bridge = bridge;
    byAddress.set(address, this);
  }

  /** "auto" takes a hardware GPU, else the CPU; `kind` says which. It is then the default for new tensors. */
  static async open(name: DeviceName = "auto", options: DeviceOptions = {}): Promise<Device> {
    checkOptions("Device", options, [
      "gpuDevice",
      "disable",
      "limits",
      "powerPreference",
      "threads",
    ]);
    const { gpuDevice, disable = [], limits = "adapter" } = options;
    const { powerPreference = "high-performance" } = options;
    if (powerPreference !== "high-performance" && powerPreference !== "low-power")
      fail(
        `Device: powerPreference is "${powerPreference}"; it must be high-performance or low-power`,
      );
    const { threads = 0 } = options;
    if (!Number.isInteger(threads) || threads < 0 || threads > MOST_THREADS)
      fail(`Device: threads is ${threads}; it must be a whole number from 0 to ${MOST_THREADS}`);
    if (!["auto", "webgpu", "cpu"].includes(name))
      fail(`device "${name}" is unknown; the names are auto, webgpu, cpu`, "no_such_device");
    for (const feature of disable) {
      if (!Object.hasOwn(adapters.FEATURES, feature))
        fail(
          `Device: cannot disable "${feature}"; the optional features are ${Object.keys(adapters.FEATURES).join(", ")}`,
        );
    }
    if (!["adapter", "baseline", "compatibility"].includes(limits))
      fail(`Device: limits is "${limits}"; it must be adapter, baseline or compatibility`);
    if (gpuDevice && (name === "cpu" || limits !== "adapter"))
      fail(
        `Device: a gpuDevice was given for ${name} with ${limits} limits; it must be webgpu, with its own`,
      );
    if (gpuDevice && (await Promise.race([gpuDevice.lost, false])))
      fail("Device: your own GPUDevice is lost; only you can replace it", "device_lost");

    const featureLevel = limits === "compatibility" ? limits : undefined;
    const [adapter] = await Promise.all([
      name === "cpu" || gpuDevice
        ? undefined
        : adapters.findAdapter({ powerPreference, featureLevel }),
      load(),
    ]);
    const isGpu = gpuDevice || name === "webgpu" || (adapter && !adapters.isSoftware(adapter.info));
    if (isGpu && !gpuDevice && !adapter)
      fail(`device "webgpu" is not available: ${NO_ADAPTER}`, "no_such_device");
    if (gpuDevice && !byGpuDevice.has(gpuDevice)) byGpuDevice.set(gpuDevice, new Map());
    const open = gpuDevice ? byGpuDevice.get(gpuDevice)! : byOptions;
    const key = isGpu
      ? `${limits} ${gpuDevice ? "" : powerPreference} ${[...new Set(disable)].sort().join()}`
      : "cpu";
    const known = open.get(key);
    const isBroken = await known?.then((device) => device.failure, Boolean);
    if (!open.has(key) || (isBroken && open.get(key) === known)) {
      open.set(
        key,
        isGpu
          ? Device.#onGpu(
              gpuDevice ?? adapters.requestDevice(adapter!, disable, limits !== "adapter"),
              disable,
              limits,
            )
          : Promise.resolve(Device.host()),
      );
    }
    const device = await open.get(key)!;
    if (isGpu) {
      device.adapter ??= adapter;
      device.options = { gpuDevice, disable: [...disable], limits, powerPreference };
    } else {
      if (!threading || (options.threads !== undefined && threads !== threading.asked))
        threading = { asked: threads, count: setThreads(device.address, threads || undefined) };
      CPU.limits.threads = await threading.count;
      device.options = { threads: threading.asked };
    }
    if (name === "auto") automatic = device;
    return device;
  }

  static async #onGpu(
    request: GPUDevice | Promise<GPUDevice>,
    disable: readonly string[],
    limits: string,
  ): Promise<Device> {
    const device = await Promise.resolve(request).catch((error: Error) =>
      fail(`webgpu cannot be opened: ${error.message}`, "no_such_device"),
    );
    let features = adapters.featuresOf(device, disable);
    const matrices = await adapters.matrixShape(device, features);
    if (matrices.length === 0) features = features.filter((name) => name !== "matrices");
    const info = describe(device, device.adapterInfo, features, limits);
    const bridge = new Bridge(device);
    return new Device(
      info,
      call(
        "open_webgpu",
        bridge.number,
        features,
        Object.entries(info.limits),
        matrices,
        adapters.wordsOf(device.adapterInfo),
        adapters.hasByteDots(),
      ),
      bridge,
    );
  }

  /** @internal */
  static host(): Device {
    const address = call<number>("open_cpu");
    if (compiled.hasRelaxedSimd && !byAddress.has(address)) CPU.features.push("relaxed-simd");
    return byAddress.get(address) ?? new Device(CPU, address);
  }

  /** @internal */
  static at(address: number): Device {
    return byAddress.get(address) ?? Device.host();
  }

  /** @internal */
  static chosen(operation: string, device: Device | undefined): Device {
    if (device && !(device instanceof Device))
      fail(`${operation}: the device is ${String(device)}; it must be what Device.open gives`);
    return (
      device ??
      automatic ??
      fail(`${operation}: there is no default device; await Device.open() first, or give one`)
    );
  }

  /** @internal Why it cannot be used any more. */
  get failure(): Error | undefined {
    return this.bridge?.queue.failure;
  }

  /** @internal Itself, or once it has failed a new one, which inherits its cache limit and its place as the default. */
  async successor(reopen: Reopen = () => Device.open("webgpu", this.options)): Promise<Device> {
    if (!this.failure) return this;
    const refuse = ({ message }: { message: string }) =>
      fail(`the lost device cannot be replaced: ${message}`, "device_lost");
    this.releaseMemory();
    const next = await reopen().catch(refuse);
    // A browser may turn to one after its GPU process has crashed.
    if (next.software && !this.software) refuse({ message: "only a software GPU is left" });
    next.setCacheLimit(next.#cacheLimit ?? this.#cacheLimit);
    if (automatic === this) automatic = next;
    return next;
  }

  /** For sharing GPUBuffers. The CPU has none. */
  get gpuDevice(): GpuDevice | undefined {
    return this.bridge?.queue.device;
  }

  /** Waits for all the work given to it so far. */
  async synchronize(): Promise<void> {
    this.compileAhead();
    await this.bridge?.queue.finish();
  }

  /** @internal Hot forms, and the kernels that other lengths will need. A software adapter would take its cores from the run. */
  compileAhead(): void {
    const { address, bridge, software } = this;
    if (bridge && !software && call<number>("has_work_ahead", address))
      void bridge.compileAhead(() => call<number>("compile_ahead", address));
  }

  /** Gives back what it keeps only to repeat work faster: idle buffers, and plans other than each model's latest. The WebAssembly heap cannot shrink, but reuses that room. */
  releaseMemory(): void {
    call("release_memory", this.address);
    this.bridge?.queue.releaseStaging();
    this.bridge?.images.release();
  }

  /** Bounds that memory, with half for the plans and half for the buffers. With no limit, plans take 128 MiB, and the buffers follow the size of the work. */
  setCacheLimit(bytes?: number): void {
    call("set_cache_limit", this.address, bytes);
    this.#cacheLimit = bytes;
  }

  /** The bytes that tensors and weights hold, those kept for reuse, and the size of the WebAssembly heap. */
  memory(): { liveBytes: number; pooledBytes: number; heapBytes: number } {
    const [liveBytes, pooledBytes] = call<number[]>("counters", this.address);
    return { liveBytes, pooledBytes, heapBytes: heapBytes() };
  }
}
