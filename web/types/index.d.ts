// Before version 6, TypeScript does not declare WebGPU. From then on, these would clash with its own.
/// <reference types="@webgpu/types" />

export * from "../dist/index.js";
