// The script of one of the CPU's threads. It enters the module, and never comes back.

export interface Start {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  pool: number;
  number: number;
  /** The two ends of the memory that is its own. */
  own: number;
  stack: number;
}

interface Exports {
  _emscripten_stack_restore(address: number): void;
  work(pool: number, number: number, own: number): void;
}

function work({ module, memory, pool, number, own, stack }: Start, reply: () => void): void {
  // Kernels call out for nothing but the time.
  const imports: Record<string, WebAssembly.ModuleImports> = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module))
    (imports[from] ??= {})[name] = () => 0;
  imports.env.memory = memory;
  imports.wasi_snapshot_preview1.clock_time_get = (_: number, __: bigint, address: number) => {
    new BigUint64Array(memory.buffer, address, 1)[0] = BigInt(Math.round(performance.now() * 1e6));
    return 0;
  };
  const exports = new WebAssembly.Instance(module, imports).exports as unknown as Exports;
  exports._emscripten_stack_restore(stack);
  reply();
  exports.work(pool, number, own);
}

interface NodeProcess {
  getBuiltinModule?(name: "node:worker_threads"): { parentPort: MessagePort | null };
}
const node = (globalThis as { process?: NodeProcess }).process;
const port = node?.getBuiltinModule?.("node:worker_threads").parentPort ?? (self as never);
port.onmessage = ({ data }: MessageEvent<Start>) => work(data, () => port.postMessage("ready"));
