// Asks an adapter for a device with all that it offers, and finds out what a device can do.

import { configuration } from "./environment.js";

export const FEATURES: Record<string, GPUFeatureName> = {
  subgroups: "subgroups",
  f16: "shader-f16",
  timestamps: "timestamp-query",
  matrices: "chromium-experimental-subgroup-matrix" as GPUFeatureName,
};

const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxTextureDimension2D",
] as const;

interface MatrixInfo {
  subgroupMatrixConfigs?: Iterable<{
    componentType: string;
    resultComponentType: string;
    M: number;
    N: number;
    K: number;
  }>;
}

const gpu = () => configuration.gpu ?? globalThis.navigator?.gpu;

/** An old GPU has only the compatibility mode. */
export async function findAdapter(
  options: GPURequestAdapterOptions = {},
): Promise<GPUAdapter | undefined> {
  const { powerPreference = "high-performance", featureLevel } = options;
  const adapter = await gpu()?.requestAdapter({ ...options, powerPreference });
  if (adapter || featureLevel) return adapter ?? undefined;
  return findAdapter({ ...options, featureLevel: "compatibility" });
}

export function requestDevice(
  adapter: GPUAdapter,
  disable: readonly string[],
  hasDefaultLimits: boolean,
): Promise<GPUDevice> {
  return adapter.requestDevice({
    requiredFeatures: featuresOf(adapter, disable).map((name) => FEATURES[name]),
    requiredLimits: hasDefaultLimits
      ? {}
      : Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]])),
  });
}

export function featuresOf(
  owner: GPUAdapter | GPUDevice,
  disable: readonly string[] = [],
): string[] {
  // Chrome 134 to 143 has subgroups, but no `subgroup_id`, by which the kernels number their threads.
  const unusable = gpu()?.wgslLanguageFeatures?.has("subgroup_id") ? [] : ["subgroups"];
  return Object.keys(FEATURES).filter(
    (name) => owner.features.has(FEATURES[name]) && ![...disable, ...unusable].includes(name),
  );
}

export function limitsOf(
  { limits }: GPUAdapter | GPUDevice,
  mostThreads: number,
): Record<string, number> {
  return {
    max_buffer_bytes: Math.min(limits.maxBufferSize, 2 ** 40),
    max_binding_bytes: limits.maxStorageBufferBindingSize,
    max_bindings: limits.maxStorageBuffersPerShaderStage,
    workgroup_bytes: limits.maxComputeWorkgroupStorageSize,
    workgroup_threads: Math.min(
      limits.maxComputeInvocationsPerWorkgroup,
      limits.maxComputeWorkgroupSizeX,
      mostThreads,
    ),
  };
}

export function nameOf(info: GPUAdapterInfo): string {
  if (Number(info.vendor)) return info.description; // Deno gives PCI numbers.
  return [info.vendor, info.architecture, info.device].filter(Boolean).join(" ") || "GPU";
}

/** Deno marks no adapter as a fallback. */
export function isSoftware(info: GPUAdapterInfo): boolean {
  return info.isFallbackAdapter || /llvmpipe|SwiftShader|Basic Render/.test(info.description);
}

/** For the table of known GPUs. */
export function wordsOf(info: GPUAdapterInfo): string {
  return isSoftware(info) ? "software" : `${nameOf(info)} ${info.description}`;
}

/** Whether WGSL has `dot4I8Packed`. */
export function hasByteDots(): boolean {
  return gpu()?.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product") ?? false;
}

/**
 * The matrices that the kernels can use, if any: M, N, K, the least and the most threads in a
 * subgroup, and the bits of a factor. The sums must be f32, which Apple's GPUs only give of f32.
 */
export async function matrixShape(device: GPUDevice, features: string[]): Promise<number[]> {
  if (!["subgroups", "f16", "matrices"].every((name) => features.includes(name))) return [];
  const info = device.adapterInfo;
  const offered = [...((info as MatrixInfo).subgroupMatrixConfigs ?? [])]
    .filter(({ M, N, K }) => [M, N, K].every((size) => size === 8 || size === 16))
    .filter(({ resultComponentType }) => resultComponentType === "f32")
    .sort((a, b) => b.M * b.N * b.K - a.M * a.N * a.K);
  const [best] = ["f16", "f32"].flatMap((type) => offered.filter((c) => c.componentType === type));
  if (!best) return [];
  const { M, N, K, componentType: type } = best;
  // The extension is experimental, and browsers differ in how they spell it.
  device.pushErrorScope("validation");
  device.createShaderModule({
    code: `enable f16; enable chromium_experimental_subgroup_matrix;
      var<workgroup> tile: array<${type}, 256>;
      fn probe() { _ = subgroupMatrixLoad<subgroup_matrix_left<${type}, ${K}, ${M}>, row_major>(&tile, 0u, 16u); }`,
  });
  if (await device.popErrorScope()) return [];
  return [M, N, K, info.subgroupMinSize!, info.subgroupMaxSize!, type === "f16" ? 16 : 32];
}
