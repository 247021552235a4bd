// Loads the WebAssembly module and calls its functions. web/native/marshal.h is the other side.

import { Download } from "./download.js";
import { type Engine, fit, inspect, memoryFor } from "./engine.js";
import { absoluteUrl, configuration, whereInstalled } from "./environment.js";
import { CODES, fail } from "./error.js";

interface Exports {
  _initialize(): void;
  list_functions(): void;
  call(number: number): number;
}

/** The module, and the engine that it was fitted to. */
export interface Compiled extends Engine {
  module: WebAssembly.Module;
}

/** The key of a tensor's address in the module, which is 0 once it has been disposed. */
export const ADDRESS = Symbol("address");

const enum Kind {
  Nothing,
  Integer,
  Real,
  Text,
  List,
  Tensor,
  Disposed,
  Other,
}
const enum Status {
  Done,
  Failed,
  Pending,
}

const encoder = new TextEncoder();
const decoder = new TextDecoder();
const numbers = new Map<string, number>();
let exports: Exports;
export let memory: WebAssembly.Memory;
export let compiled: Compiled;
let loading: Promise<Compiled> | undefined;

// The state of the call in progress. The next argument is the last.
let pending: unknown[] = [];
let results: unknown[] = [];
let openText: Uint8Array;
let replies: Replies | undefined;

/** The answers to a call's waits so far, each under a key or else its place in the order of asking. */
interface Replies {
  values: Map<unknown, unknown>;
  next: number;
  wait?: Promise<unknown>;
}

export function bytesAt(address: number, length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(memory.buffer, address, length);
}

export function wordsAt(address: number, length: number): Uint32Array {
  return new Uint32Array(memory.buffer, address, length);
}

export function numbersAt(address: number, length: number): Float64Array {
  return new Float64Array(memory.buffer, address, length);
}

export function textAt(address: number, length: number): string {
  // A decoder refuses shared memory.
  return decoder.decode(bytesAt(address, length).slice());
}

export function heapBytes(): number {
  return memory.buffer.byteLength;
}

function kindOf(value: unknown): Kind {
  switch (typeof value) {
    case "undefined":
      return Kind.Nothing;
    case "boolean":
      return Kind.Integer;
    case "bigint":
      return BigInt.asIntN(64, value) === value ? Kind.Integer : Kind.Other;
    case "number":
      return Number.isSafeInteger(value) && !Object.is(value, -0) ? Kind.Integer : Kind.Real;
    case "string":
      return Kind.Text;
    case "object":
      if (value === null) return Kind.Nothing;
      if (ADDRESS in value) return value[ADDRESS] ? Kind.Tensor : Kind.Disposed;
  }
  return Array.isArray(value) ? Kind.List : Kind.Other;
}

const marshalling = {
  next_kind: () => kindOf(pending.at(-1)),
  take_integer(): bigint {
    const value = (pending.pop() ?? 0) as number | { [ADDRESS]: number };
    return BigInt(typeof value === "object" ? value[ADDRESS] : value);
  },
  take_real: () => Number(pending.pop()),
  open_list(): number {
    const list = pending.pop() as unknown[];
    for (let i = list.length; i > 0; ) pending.push(list[--i]);
    return list.length;
  },
  open_text(): number {
    const value = pending.pop();
    const shown =
      typeof value === "object" && value ? Object.prototype.toString.call(value) : String(value);
    return (openText = encoder.encode(shown)).length;
  },
  take_text: (address: number) => bytesAt(address, openText.length).set(openText),
  give_nothing: () => results.push(undefined),
  give_number: (number: number) => results.push(number),
  give_text: (address: number, length: number) => results.push(textAt(address, length)),
  give_list: (length: number) => results.push(results.splice(results.length - length)),
};

const system = {
  clock_time_get(_clock: number, _precision: bigint, address: number): number {
    new BigUint64Array(memory.buffer, address, 1)[0] = BigInt(Math.round(performance.now() * 1e6));
    return 0;
  },
};

/** The imports that other files supply, by module. */
export const imports: Record<string, WebAssembly.ModuleImports> = {
  host: {
    ...marshalling,
    random_bits: () => Math.random() * 2 ** 32,
    has_relaxed_simd: () => compiled.hasRelaxedSimd,
  },
  wasi_snapshot_preview1: system,
  env: { emscripten_notify_memory_growth() {} },
};

async function fetchModule(engine: Engine): Promise<Compiled> {
  const beside = new URL("./tilewright.wasm", import.meta.url).href;
  const url = absoluteUrl(configuration.wasmUrl ?? whereInstalled(beside));
  const bytes = await new Download(url).take(Infinity);
  fit(bytes, engine);
  const module = await WebAssembly.compile(bytes).catch((error: Error) =>
    fail(`cannot load ${url.href} as Tilewright's WebAssembly module: ${error.message}`, "file"),
  );
  return { ...engine, module };
}

async function instantiate(given?: Compiled): Promise<Compiled> {
  const [engine, heap] = given ? [given, memoryFor(given)] : inspect();
  compiled = given ?? (await fetchModule(engine));
  imports.env.memory = memory = heap;
  const instance = await WebAssembly.instantiate(compiled.module, imports).catch((error: Error) =>
    fail(`cannot load this file as Tilewright's WebAssembly module: ${error.message}`, "file"),
  );
  exports = instance.exports as unknown as Exports;
  exports._initialize();
  exports.list_functions();
  results.forEach((name, number) => numbers.set(name as string, number));
  return compiled;
}

/** Everything else here needs this to have finished. A worker is given what its page has compiled. */
export function load(given?: Compiled): Promise<Compiled> {
  return (loading ??= instantiate(given).catch((error: unknown) => {
    loading = undefined;
    throw error;
  }));
}

function attempt(name: string, parameters: unknown[], answers?: Replies): Status {
  if (!exports) fail(`${name}: no device is open; await Device.open() first`);
  pending = parameters.toReversed();
  results = [];
  replies = answers;
  const status: Status = exports.call(numbers.get(name)!);
  if (status === Status.Failed) {
    const [code, message] = results.at(-1) as [number, string];
    // To the module, a tensor of a lost device is only on the wrong one.
    for (const part of parameters.flat(2) as { device?: { failure?: Error } }[])
      if (part?.device?.failure) throw part.device.failure;
    fail(message, CODES[code - 1]);
  }
  return status;
}

/** Calls a function that never waits. */
export function call<Result = void>(name: string, ...parameters: unknown[]): Result {
  if (attempt(name, parameters) === Status.Pending) fail(`${name}: it would have to wait for data`);
  return results[0] as Result;
}

/** Calls a function again after each wait, until it is done. One that does not wait gives no promise. */
export function callWaiting<Result = void>(
  name: string,
  parameters: unknown[],
  values = new Map<unknown, unknown>(),
): Result | Promise<Result> {
  const answers: Replies = { values, next: 0 };
  if (attempt(name, parameters, answers) === Status.Done) return results[0] as Result;
  return answers.wait!.then(() => callWaiting<Result>(name, parameters, values));
}

/** For an import: the answer to its wait, or else nothing, and `begin` has been called. */
export function reply<Value>(begin: () => Promise<Value>, key?: object): Value | undefined {
  if (!replies) return undefined;
  const { values } = replies;
  const name = key ?? replies.next++;
  if (!values.has(name)) replies.wait = begin().then((value) => values.set(name, value));
  return values.get(name) as Value | undefined;
}
