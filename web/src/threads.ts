// The CPU's threads: workers that share the module's memory. web/native/threads.cpp is the other side.

import { nodeWorkers, whereInstalled } from "./environment.js";
import { call, compiled, memory } from "./runtime.js";
import type { Start } from "./worker/thread.js";

const WORKER_BYTES = 2 ** 20; // Its stack.
// Past this, the other cores are mostly slow ones, or the same ones again.
const MOST_BY_DEFAULT = 8;

const workers: Promise<void>[] = [];
let latest: Promise<unknown> = Promise.resolve();

export function defaultThreads(): number {
  const cores = globalThis.navigator?.hardwareConcurrency ?? 1;
  return Math.min(cores, Math.max(4, Math.ceil(cores / 2)), MOST_BY_DEFAULT);
}

function spawn(): Worker {
  const installed = whereInstalled(import.meta.url);
  if (installed !== import.meta.url)
    return new Worker(new URL("./worker/thread.js", installed), { type: "module" });
  // Bundlers know a worker by this very spelling.
  return new Worker(new URL("./worker/thread.js", import.meta.url), { type: "module" });
}

function startWorker(pool: number, number: number): Promise<void> {
  const own = call<number>("allocate_for_good", WORKER_BYTES);
  const { module } = compiled;
  const start: Start = { module, memory, pool, number, own, stack: own + WORKER_BYTES };
  return new Promise((resolve, reject) => {
    if (!own) throw new Error("the WebAssembly heap is out of memory");
    const node = nodeWorkers();
    if (node) {
      const here = import.meta.url;
      const worker = new node.Worker(new URL("./worker/thread.js", here), { execArgv: [] });
      worker.once("error", reject);
      worker.once("message", () => resolve(worker.unref()));
      return worker.postMessage(start);
    }
    const worker = spawn();
    worker.onmessage = () => resolve();
    worker.onerror = ({ message }) =>
      reject(new Error(message ?? "their script is missing, or the page's policy refuses it"));
    worker.postMessage(start);
  });
}

async function resize(cpu: number, wanted: number): Promise<number> {
  if (wanted > 1 && !compiled.isShared) throw new Error("the page is not cross-origin isolated");
  const pool = call<number>("set_threads", cpu, 1);
  while (workers.length < wanted - 1) workers.push(startWorker(pool, workers.length + 1));
  await Promise.all(workers.slice(0, wanted - 1));
  call("set_threads", cpu, wanted);
  return wanted;
}

/** Gives the number that there are. It says why if that is less than was asked for. */
export function setThreads(cpu: number, asked?: number): Promise<number> {
  const wanted = asked ?? (compiled.isShared ? defaultThreads() : 1);
  return (latest = latest
    .then(() => resize(cpu, wanted))
    .catch((error: Error) => {
      console.warn(`tilewright: the CPU has one thread and not ${wanted}, since ${error.message}`);
      return 1;
    }));
}
