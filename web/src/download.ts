// Reads a file from its start as it arrives, and keeps it as a Blob, which a browser may put on disk.

import type { CachedFiles } from "./cache.js";
import { bytesOf } from "./dtype.js";
import { openFile } from "./environment.js";
import { fail } from "./error.js";

export interface Progress {
  /** The file that is being fetched. */
  url: string;
  loaded: number;
  /** Absent until the end if the server does not say. */
  total?: number;
}

export interface DownloadOptions {
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  /** For each `fetch`, such as headers and credentials. */
  request?: Omit<RequestInit, "signal">;
}

/** @internal */
export interface Fetching extends DownloadOptions {
  cached?: CachedFiles;
}

/** @internal A Response that has been rebuilt in a worker has no URL of its own. */
export interface Answer {
  response: Response;
  url: string;
}

/** @internal */
export type Origin = URL | Answer | Blob | ArrayBufferView;

/** @internal */
export type Bytes = Uint8Array<ArrayBuffer>;
type Chunks = AsyncGenerator<Bytes, () => Blob>;

/** @internal Large enough to hide the cost of a call, and small enough to stay in a cache. */
export const STRETCH_BYTES = 2 ** 22;

/** @internal */
export async function readBlob(blob: Blob, start = 0, length = blob.size): Promise<Bytes> {
  const reading = blob.slice(start, start + length).arrayBuffer();
  return new Uint8Array(
    await reading.catch((error: Error) =>
      fail(`the model's file can no longer be read: ${error.message}`, "file"),
    ),
  );
}

/** @internal */
export function joined(parts: Bytes[], space?: Bytes): Bytes {
  if (parts.length === 1) return parts[0];
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const whole = space?.subarray(0, length) ?? new Uint8Array(length);
  parts.reduce((place, part) => (whole.set(part, place), place + part.length), 0);
  return whole;
}

async function* fromBytes(bytes: Bytes): Chunks {
  yield bytes;
  // A Blob takes no shared memory.
  return () => new Blob([bytes.buffer instanceof ArrayBuffer ? bytes : bytes.slice()]);
}

async function* fromBlob(blob: Blob): Chunks {
  let next = readBlob(blob, 0, STRETCH_BYTES);
  for (let end = STRETCH_BYTES; end < blob.size; end += STRETCH_BYTES) {
    const chunk = await next;
    (next = readBlob(blob, end, STRETCH_BYTES)).catch(() => {});
    yield chunk;
  }
  yield await next;
  return () => blob;
}

async function* fromResponse(
  response: Response,
  report: (loaded: number, total?: number) => void,
  signal?: AbortSignal,
): Chunks {
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  // The length of a compressed body is not that of what arrives.
  const { headers } = response;
  const total = headers.has("content-encoding") ? 0 : Number(headers.get("content-length"));
  const reader = (response.body ?? new Blob().stream()).getReader();
  const cancel = () => void reader.cancel().catch(() => {});
  const stored: Blob[] = [];
  let [recent, loaded, storedBytes] = [[] as Bytes[], 0, 0];
  // The caller's Response was not fetched with this signal.
  signal?.addEventListener("abort", cancel);
  try {
    for (let chunk; !signal?.aborted && (chunk = (await reader.read()).value); ) {
      loaded += chunk.length;
      report(loaded, total >= loaded ? total : undefined);
      yield chunk;
      recent.push(chunk);
      if (loaded - storedBytes < 4 * STRETCH_BYTES) continue;
      stored.push(new Blob(recent));
      [recent, storedBytes] = [[], loaded];
    }
    signal?.throwIfAborted();
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
  report(loaded, loaded);
  let whole: Blob | undefined;
  return () => (whole ??= new Blob([...stored, ...recent]));
}

async function* fromNetwork(source: URL | Answer, options: Fetching): Chunks {
  const { onProgress, signal, request, cached } = options;
  const url = source instanceof URL ? source.href : source.url;
  const report = (loaded: number, total?: number) => onProgress?.({ url, loaded, total });
  try {
    if (!(source instanceof URL)) return yield* fromResponse(source.response, report, signal);
    const file = await (openFile(source) ?? cached?.find(source));
    if (file) {
      yield* fromBlob(file);
      report(file.size, file.size);
      return () => file;
    }
    const whole = yield* fromResponse(await fetch(source, { ...request, signal }), report, signal);
    cached?.add(source, whole);
    return whole;
  } catch (error) {
    signal?.throwIfAborted();
    fail(`cannot fetch ${url || "the Response"}: ${(error as Error).message}`, "file");
  }
}

/** @internal Bytes that it gives may be the source's own. There are fewer at the end of the file. */
export class Download {
  /** How many bytes have been taken. */
  position = 0;
  readonly #chunks: Chunks;
  readonly #signal?: AbortSignal;
  readonly #held: Bytes[] = [];
  #heldBytes = 0;
  #first?: Promise<IteratorResult<Bytes, () => Blob>>;
  #whole?: () => Blob;

  constructor(source: Origin, options: Fetching = {}) {
    this.#signal = options.signal;
    if (source instanceof Blob) this.#chunks = fromBlob(source);
    else if (ArrayBuffer.isView(source)) this.#chunks = fromBytes(bytesOf(source));
    else this.#chunks = fromNetwork(source, options);
    // The request goes out now.
    (this.#first = this.#chunks.next()).catch(() => {});
  }

  async peek(length: number): Promise<Bytes> {
    await this.#hold(length);
    return joined(this.#front(length));
  }

  /** `space` is used if the bytes must be copied together. */
  async take(length: number, space?: Bytes): Promise<Bytes> {
    await this.#hold(length);
    const bytes = joined(this.#front(length), space);
    this.#drop(bytes.length);
    return bytes;
  }

  async skipTo(position: number): Promise<void> {
    while (this.position < position && (await this.#hold(1)))
      this.#drop(Math.min(this.#heldBytes, position - this.position));
  }

  /** The whole file. */
  async finish(): Promise<Blob> {
    await this.skipTo(Infinity);
    return this.#whole!();
  }

  cancel(): void {
    this.#chunks.return(() => new Blob()).catch(() => {});
  }

  async #hold(length: number): Promise<boolean> {
    this.#signal?.throwIfAborted();
    while (this.#heldBytes < length && !this.#whole) {
      const next = await (this.#first ?? this.#chunks.next());
      this.#first = undefined;
      if (next.done) this.#whole = next.value;
      else this.#heldBytes += this.#held[this.#held.push(next.value) - 1].length;
    }
    return this.#heldBytes > 0;
  }

  #front(length: number): Bytes[] {
    const parts: Bytes[] = [];
    for (const chunk of this.#held) {
      if (length <= 0) break;
      parts.push(chunk.subarray(0, length));
      length -= chunk.length;
    }
    return parts;
  }

  #drop(length: number): void {
    this.position += length;
    this.#heldBytes -= length;
    while (this.#held.length > 0 && length >= this.#held[0].length)
      length -= this.#held.shift()!.length;
    if (length > 0) this.#held[0] = this.#held[0].subarray(length);
  }
}
