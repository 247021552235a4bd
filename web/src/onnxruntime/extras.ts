// The parts of onnxruntime-web's surface that no model needs. They are here so that an import of one
// resolves.

import { fail } from "../error.js";
import { env } from "./env.js";

export interface LoraAdapter {
  release(): Promise<void>;
}

export const LoraAdapter: { create(source: string | Uint8Array): Promise<LoraAdapter> } = {
  create: async () => fail("LoraAdapter: adapters are not supported; merge it into the model"),
};

export function registerBackend(name: string, ...rest: unknown[]): void;
export function registerBackend(name: string): void {
  fail(`registerBackend: "${name}" cannot be added; the providers are webgpu and wasm`);
}

/** With `env.trace`, marks the browser's timeline. */
export function TRACE(deviceType: string, label: string): void {
  if (env.trace ?? env.wasm.trace) performance.mark(`${deviceType} ${label}`);
}

const marker =
  (word: string) =>
  (label = ""): void =>
    TRACE("CPU", `${word} ${label}`);

export const TRACE_FUNC_BEGIN = marker("begin");
export const TRACE_FUNC_END = marker("end");
export const TRACE_EVENT_BEGIN = marker("begin");
export const TRACE_EVENT_END = marker("end");
