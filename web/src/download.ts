// Fetches files into Blobs, which a browser may keep on disk.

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
}

export async function download(
  url: URL,
  { onProgress, signal }: DownloadOptions = {},
): Promise<Blob> {
  const failed = (error: Error): never => {
    signal?.throwIfAborted();
    fail(`cannot fetch ${url.href}: ${error.message}`);
  };
  const blob = await (openFile(url) ?? fetchBlob(url, onProgress, signal)).catch(failed);
  onProgress?.({ url: url.href, loaded: blob.size, total: blob.size });
  return blob;
}

async function fetchBlob(
  url: URL,
  report: DownloadOptions["onProgress"],
  signal?: AbortSignal,
): Promise<Blob> {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  if (!report || !response.body) return response.blob();
  // The length of a compressed body is not that of what arrives.
  const length = response.headers.has("content-encoding")
    ? 0
    : Number(response.headers.get("content-length"));
  let loaded = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      loaded += chunk.length;
      report({ url: url.href, loaded, total: length >= loaded ? length : undefined });
      output.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter)).blob();
}

export async function readBlob(
  blob: Blob,
  start = 0,
  length = blob.size,
): Promise<Uint8Array<ArrayBuffer>> {
  return new Uint8Array(await blob.slice(start, start + length).arrayBuffer());
}
