// Turns a URL, bytes or a Blob, with its external data, into a model in the module.

import type { Device } from "./device.js";
import { download, type DownloadOptions } from "./download.js";
import { bytesOf } from "./dtype.js";
import { absoluteUrl } from "./environment.js";
import { fail } from "./error.js";
import { call, callWaiting } from "./runtime.js";
import { LARGE_BYTES, readSkeleton } from "./skeleton.js";
import { asarray } from "./tensor.js";
import { declaredBy, type Weight } from "./weights.js";

export type Source = string | URL | Blob | ArrayBuffer | ArrayBufferView;

export interface FileOptions extends DownloadOptions {
  /** Files by the names that the model gives them. Others are fetched from beside the model's URL. */
  externalData?: Record<string, Source>;
}

function urlOf(source: Source): URL | undefined {
  return typeof source === "string" || source instanceof URL ? absoluteUrl(source) : undefined;
}

async function blobOf(source: Source, options: DownloadOptions): Promise<Blob> {
  const url = urlOf(source);
  if (url) return download(url, options);
  if (source instanceof Blob) return source;
  if (ArrayBuffer.isView(source)) return new Blob([bytesOf(source)]);
  if (source instanceof ArrayBuffer) return new Blob([source]);
  fail(`Model: a source is ${String(source)}; it must be a URL, bytes or a Blob`);
}

function findExternal(
  location: string,
  model: URL | undefined,
  { externalData = {} }: FileOptions,
): Source {
  const plain = (name: string) => name.replace(/^\.\//, "");
  const given = Object.entries(externalData).find(([name]) => plain(name) === plain(location));
  if (given) return given[1];
  if (!model)
    fail(
      `some weights are in the file "${location}"; give it as externalData, or load the model by its URL`,
    );
  const parts = location.split("/");
  if (parts[0] === "" || parts.includes(".."))
    fail(`the data location "${location}" must be a file inside the model's folder`);
  return new URL(parts.map(encodeURIComponent).join("/"), model);
}

async function attach(
  weights: Weight[],
  own: Blob,
  url: URL | undefined,
  options: FileOptions,
): Promise<void> {
  const files = new Map([["", own]]);
  for (const weight of weights) {
    const { location, offset, length } = weight;
    if (!files.has(location))
      files.set(location, await blobOf(findExternal(location, url, options), options));
    weight.blob = files.get(location)!;
    if (offset + length > weight.blob.size)
      fail(
        `a weight needs ${length} bytes at offset ${offset} of "${location}", which has only ${weight.blob.size}`,
      );
  }
}

/** Gives what the module's `load` does. */
export async function loadModel<Loaded>(
  source: Source,
  opening: Promise<Device>,
  host: Promise<Device>,
  options: FileOptions,
): Promise<Loaded> {
  const url = urlOf(source);
  const [blob, device, cpu] = await Promise.all([blobOf(source, options), opening, host]);
  const skeleton = asarray(await readSkeleton(blob), { device: cpu });
  let parsed = 0;
  try {
    let weights: Weight[];
    [parsed, weights] = declaredBy(() => call<number>("parse", skeleton, url?.href ?? "the bytes"));
    await attach(weights, blob, url, options);
    for (const [index, weight] of weights.entries()) {
      weight.bridge = device.bridge;
      if (!device.bridge || weight.length <= LARGE_BYTES)
        await callWaiting("fetch_weight", [parsed, index]);
    }
    return await callWaiting<Loaded>("load", [parsed, device.address]);
  } finally {
    skeleton.dispose();
    call("free_parsed", parsed);
  }
}
