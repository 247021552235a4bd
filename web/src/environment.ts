// What differs between a page, a worker and Node.

import { checkOptions } from "./error.js";
import type { Gpu } from "./globals.js";

export interface Configuration {
  /** In place of `navigator.gpu`. In Node, this is what the `webgpu` package's `create` returns. */
  gpu?: Gpu;
  /** Where `tilewright.wasm` is, if it is not beside the package's scripts. */
  wasmUrl?: string | URL;
}

export const configuration: Configuration = {};

/** @internal The package's folder in `node_modules`. */
export const installed = { name: "tilewright" };

/** @internal Vite 7's server moves a package's scripts to a cache, and leaves its other files behind. */
export function whereInstalled(url: string): string {
  return url.replace("/.vite/deps/", `/${installed.name}/dist/`);
}

/** Call it before the first device is opened. */
export function configure(settings: Configuration): void {
  checkOptions("configure", settings, ["gpu", "wasmUrl"]);
  Object.assign(configuration, settings);
}

interface NodeWorkers {
  Worker: new (
    script: URL,
    options: { execArgv: string[] },
  ) => {
    once(event: string, listener: (error: Error) => void): void;
    postMessage(message: unknown): void;
    unref(): void;
  };
}

interface NodeProcess {
  getBuiltinModule?(name: "node:worker_threads"): NodeWorkers;
  getBuiltinModule?(name: "node:fs"): { openAsBlob(path: string | URL): Promise<Blob> };
  getBuiltinModule?(name: "node:url"): { pathToFileURL(path: string): URL };
}
const node = (globalThis as { process?: NodeProcess }).process;

/** A relative name is taken from the page, or in Node from the working folder. */
export function absoluteUrl(name: string | URL): URL {
  const page = globalThis.location?.href;
  if (page || URL.canParse(name)) return new URL(name, page);
  return node?.getBuiltinModule?.("node:url").pathToFileURL(String(name)) ?? new URL(name);
}

/** @internal Node's own workers, where there are no others. Deno's others would keep it from ending. */
export function nodeWorkers(): NodeWorkers | undefined {
  if ("Worker" in globalThis && globalThis.location) return undefined;
  return node?.getBuiltinModule?.("node:worker_threads");
}

/** A file on disk, where the URL names one and Node can open it. */
export function openFile(url: URL): Promise<Blob> | undefined {
  return url.protocol === "file:" ? node?.getBuiltinModule?.("node:fs").openAsBlob(url) : undefined;
}
