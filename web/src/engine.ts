// Fits the one WebAssembly module to what this engine has: shared memory, and relaxed SIMD.

const PAGES = { initial: 256, maximum: 32768 };
// The memory's import, up to its flags, which say that it has a maximum and is shared.
const MEMORY_IMPORT = [3, ...new TextEncoder().encode("env\x06memory"), 2, 3];
const UNSHARED = 1;
// The relaxed multiply-add and dot product; and v128.bitselect and nop, which have their type and length.
const RELAXED_MADD = [0xfd, 0x85, 0x02];
const RELAXED_DOT = [0xfd, 0x93, 0x02];
const STAND_IN = [0xfd, 0x52, 0x01];
// A module with one function: unreachable, and then those instructions.
const PROBE = Uint8Array.of(
  ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 1, 5, 1, 0x60, 0, 1, 0x7b, 3, 2, 1, 0],
  ...[10, 11, 1, 9, 0, 0, ...RELAXED_MADD, ...RELAXED_DOT, 0x0b],
);

export interface Engine {
  isShared: boolean;
  hasRelaxedSimd: boolean;
}

export function memoryFor({ isShared }: Pick<Engine, "isShared">): WebAssembly.Memory {
  return new WebAssembly.Memory({ ...PAGES, shared: isShared });
}

/** A page may share memory only if it is isolated. Node and Deno always may. */
export function inspect(): [Engine, WebAssembly.Memory] {
  const hasRelaxedSimd = WebAssembly.validate(PROBE);
  try {
    const isShared = globalThis.crossOriginIsolated ?? true;
    return [{ isShared, hasRelaxedSimd }, memoryFor({ isShared })];
  } catch {
    // Shared memory takes its whole range of addresses at once, which a phone may refuse.
    return [{ isShared: false, hasRelaxedSimd }, memoryFor({ isShared: false })];
  }
}

function find(bytes: Uint8Array, wanted: number[], from = 0): number {
  let at = bytes.indexOf(wanted[0], from);
  while (at >= 0 && wanted.some((byte, i) => bytes[at + i] !== byte))
    at = bytes.indexOf(wanted[0], at + 1);
  return at;
}

/** Changes the module's bytes in place. The kernels that lose an instruction are then never called. */
export function fit(bytes: Uint8Array, { isShared, hasRelaxedSimd }: Engine): void {
  const memory = find(bytes, MEMORY_IMPORT);
  if (!isShared && memory >= 0) bytes[memory + MEMORY_IMPORT.length - 1] = UNSHARED;
  for (const instruction of hasRelaxedSimd ? [] : [RELAXED_MADD, RELAXED_DOT])
    for (let at = 0; (at = find(bytes, instruction, at)) >= 0; ) bytes.set(STAND_IN, at);
}
