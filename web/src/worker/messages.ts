// What a page and its model's worker say to each other, and how files and errors cross.

import type { DeviceOptions } from "../device.js";
import type { Origin, Progress } from "../download.js";
import { bytesOf } from "../dtype.js";
import { type ErrorCode, errorOf, TilewrightError } from "../error.js";
import type { Explanation, Input } from "../model-types.js";
import type { Shapes, Signature, Timed, TuningJob, Winners } from "../runner.js";
import type { Compiled } from "../runtime.js";
import type { Files } from "../sources.js";
import type { Tensor } from "../tensor.js";

export type HostArrays = Record<string, Exclude<Input, Tensor>>;

type SentResponse = ResponseInit & { body: ReadableStream | Blob | null; url: string };
type SentOrigin = string | Blob | SentResponse;

/** What the worker does. */
export interface Methods {
  load(request: {
    module: Compiled;
    kind: "webgpu" | "cpu";
    options: DeviceOptions;
    files: Files<SentOrigin>;
  }): Signature;
  run(request: { inputs: HostArrays; outputs: readonly string[] }): HostArrays;
  prepare(request: [smallest: Shapes, largest: Shapes]): void;
  explain(shapes: Shapes): Explanation;
  profile(inputs: HostArrays): Timed[];
  adopt(winners: Winners): Winners;
  findWinners(job: TuningJob): Winners;
}
export type Method = keyof Methods;
export type Argument<Name extends Method> = Parameters<Methods[Name]>[0];
export type Result<Name extends Method> = ReturnType<Methods[Name]>;

export type Call =
  | { id: number; method: Method; argument: unknown; canAbort: boolean }
  | { id: number; method: "abort" };

type SentError = { message: string; code: ErrorCode };

export type Reply =
  | "ready"
  | { id: number; progress: Progress | number }
  | { id: number; result: unknown }
  | { id: number; error: SentError };

export function sendError(error: unknown): SentError {
  if (error instanceof TilewrightError) return { message: error.message, code: error.code };
  return { message: `the model's worker failed: ${String(error)}`, code: "internal" };
}

export const receiveError = ({ message, code }: SentError) => errorOf(message, code);

async function mapFiles<From, To>(
  files: Files<From>,
  change: (place: From) => To | Promise<To>,
): Promise<Files<To>> {
  const [[, model], ...externalData] = await Promise.all(
    [["", files.model] as const, ...files.externalData].map(
      async ([name, x]): Promise<[string, To]> => [name, await change(x)],
    ),
  );
  return { model, externalData, options: files.options };
}

/** Safari cannot before 27. */
function canTransferStreams(): boolean {
  const stream = new Blob().stream();
  try {
    return Boolean(structuredClone(stream, { transfer: [stream] }));
  } catch {
    return false;
  }
}

/** The second of the pair is what must be transferred with the first. */
export async function sendFiles(files: Files): Promise<[Files<SentOrigin>, Transferable[]]> {
  const streams: Transferable[] = [];
  const sent = await mapFiles(files, async (origin): Promise<SentOrigin> => {
    if (origin instanceof URL) return origin.href;
    if (origin instanceof Blob) return origin;
    // A Blob is copied once, and crosses by reference. It takes no shared memory.
    if (ArrayBuffer.isView(origin))
      return new Blob([
        origin.buffer instanceof ArrayBuffer ? bytesOf(origin) : bytesOf(origin).slice(),
      ]);
    const { status, headers } = origin.response;
    const body = canTransferStreams() ? origin.response.body : await origin.response.blob();
    if (body instanceof ReadableStream) streams.push(body);
    return { body, status, headers: entriesOf(headers), url: origin.url };
  });
  const { cache, request } = files.options;
  const headers = entriesOf(new Headers(request?.headers));
  return [{ ...sent, options: { cache, request: { ...request, headers } } }, streams];
}

export function receiveFiles(files: Files<SentOrigin>): Promise<Files> {
  return mapFiles(files, (sent): Origin => {
    if (typeof sent === "string") return new URL(sent);
    if (sent instanceof Blob) return sent;
    // No Response can be made with the 0 of one that is opaque.
    return {
      response: sent.status ? new Response(sent.body, sent) : Response.error(),
      url: sent.url,
    };
  });
}

function entriesOf(headers: Headers): [string, string][] {
  const entries: [string, string][] = [];
  headers.forEach((value, name) => entries.push([name, value]));
  return entries;
}

/** Several arrays may share one. */
export function buffersOf(arrays: HostArrays): ArrayBuffer[] {
  return [...new Set(Object.values(arrays).map(({ data }) => data.buffer as ArrayBuffer))];
}
