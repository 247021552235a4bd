// Types that a project has only with the DOM's library, or with @webgpu/types. Without them our
// declarations still compile.

export type Global<Name extends string, Otherwise = object> =
  typeof globalThis extends Record<Name, { prototype: infer Type }> ? Type : Otherwise;

export type Gpu = Global<"GPU">;
export type GpuAdapter = Global<"GPUAdapter">;
export type GpuDevice = Global<"GPUDevice">;
export type GpuBuffer = Global<"GPUBuffer">;
