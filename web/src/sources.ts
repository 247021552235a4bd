// What a model may be loaded from.

import type { DownloadOptions, Origin } from "./download.js";
import { absoluteUrl } from "./environment.js";
import { fail } from "./error.js";
import type { Global } from "./globals.js";

export type Source =
  | (string | URL | Global<"Response", never>)
  | (Blob | ArrayBufferLike | ArrayBufferView);

export interface FileOptions extends DownloadOptions {
  /** Files by the names that the model gives them. Others are fetched from beside the model's URL. */
  externalData?: Record<string, Source>;
  /** Keeps what is fetched by URL in the browser's Cache Storage, and from then on takes it from there without asking the server. */
  cache?: boolean;
}

/** @internal A load's sources and options, once they have been checked. */
export interface Files<Place = Origin> {
  model: Place;
  externalData: [name: string, place: Place][];
  options: Omit<FileOptions, "externalData">;
}

function originOf(source: Source): Origin {
  if (typeof source === "string" || source instanceof URL) return absoluteUrl(source);
  if (source instanceof Blob || ArrayBuffer.isView(source)) return source;
  if (String(source).endsWith("ArrayBuffer]")) return new Uint8Array(source as ArrayBuffer);
  if (!(source instanceof Response))
    fail(`Model: a source is ${String(source)}; it must be a URL, a Response, bytes or a Blob`);
  if (source.bodyUsed || source.body?.locked)
    fail("Model: a Response's body has been read; it must be unread, so give a clone");
  return { response: source, url: source.url };
}

/** @internal */
export function urlOf(origin: Origin): URL | undefined {
  if (origin instanceof URL) return origin;
  return "url" in origin && origin.url ? new URL(origin.url) : undefined;
}

/** @internal */
export function filesOf(source: Source, { externalData = {}, ...options }: FileOptions): Files {
  const { cache = false, request = {} } = options;
  const model = originOf(source);
  const others = Object.entries(externalData).map(([name, file]): [string, Origin] => [
    name,
    originOf(file),
  ]);
  if (typeof cache !== "boolean")
    fail(`Model: cache is ${String(cache)}; it must be true or false`);
  if (cache && !(model instanceof URL) && !others.some(([, file]) => file instanceof URL))
    fail("Model: cache is true, and no file is given by URL; only such a file can be cached");
  if (typeof request !== "object" || !request || "signal" in request)
    fail("Model: request must be fetch's options, without signal, which is an option of its own");
  return { model, externalData: others, options };
}
