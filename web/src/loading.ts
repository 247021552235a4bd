// Turns a file, with its external data, into a model in the module. Each weight goes to the device
// while the rest of its file is still on the way.

import { CachedFiles } from "./cache.js";
import type { Device } from "./device.js";
import { Download, type Origin, STRETCH_BYTES } from "./download.js";
import { fail } from "./error.js";
import { bytesAt, call, callWaiting } from "./runtime.js";
import { LARGE_BYTES, readSkeleton } from "./skeleton.js";
import { type Files, urlOf } from "./sources.js";
import { asarray } from "./tensor.js";
import { declaredBy, keepPace, type Weight } from "./weights.js";

// The first plan rearranges some weights, and holds both forms of these until it has run. Any more
// wait in their Blob, and go up one by one.
const MAX_EARLY_BYTES = 2 ** 30;

function findExternal(location: string, model: URL | undefined, { externalData }: Files): Origin {
  const plain = (name: string) => name.replace(/^\.\//, "");
  const given = externalData.find(([name]) => plain(name) === plain(location));
  if (given) return given[1];
  if (!model)
    fail(
      `some weights are in the file "${location}"; give it as externalData, or load the model by its URL`,
      "file",
    );
  const parts = location.split("/");
  if (parts[0] === "" || parts.includes(".."))
    fail(
      `the data location "${location}" must be a file inside the model's folder`,
      "invalid_model",
    );
  return new URL(parts.map(encodeURIComponent).join("/"), model);
}

class Loader {
  readonly address = call<number>("begin_loading");
  readonly weights: Weight[] = [];
  /** On a GPU, each file by its location. */
  readonly blobs = new Map<string, Blob>();
  readonly #onHost = new Set<string>();
  #space?: Uint8Array<ArrayBuffer>;
  #earlyBytes = 0;

  constructor(
    readonly device: Device,
    readonly host: Device,
  ) {}

  /** Calls the module, and notes the weights that it meets. */
  call<Result>(name: string, ...parameters: unknown[]): Result {
    const [result, met] = declaredBy(() => call<Result>(name, this.address, ...parameters));
    for (const weight of met) this.weights.push(weight);
    return result;
  }

  /** The next `length` bytes of the file are a weight. */
  async receive(file: Download, location: string, length: number): Promise<void> {
    const offset = file.position;
    const { bridge, limits } = this.#homeOf(length);
    if (bridge && (this.#earlyBytes + length > MAX_EARLY_BYTES || length > limits.max_buffer_bytes))
      return file.skipTo(offset + length);
    if (bridge) this.#earlyBytes += length;
    else this.#onHost.add(`${offset} ${length} ${location}`);
    const home = this.#homeOf(length).address;
    const handle = this.call<number>("reserve_weight", location, offset, length, home);
    this.#space ??= new Uint8Array(STRETCH_BYTES);
    for (let done = 0; done < length; done += STRETCH_BYTES) {
      const bytes = await file.take(Math.min(STRETCH_BYTES, length - done), this.#space);
      if (bytes.length === 0) return;
      if (bridge) {
        bridge.queue.write(bridge.get(handle), bytes, done);
        await keepPace(bridge.queue, bytes.length);
      } else {
        bytesAt(handle + done, bytes.length).set(bytes);
      }
    }
  }

  async receiveExternal(file: Download, location: string): Promise<void> {
    for (const { offset, length } of this.#in(location).sort((a, b) => a.offset - b.offset)) {
      await file.skipTo(offset);
      if (file.position === offset && (await file.peek(1)).length > 0)
        await this.receive(file, location, length);
    }
  }

  /** Gives the file to those of its weights that are not on the host. */
  async finish(file: Download, location: string): Promise<void> {
    await file.skipTo(Infinity);
    let blob = this.device.bridge && (await file.finish());
    if (blob) this.blobs.set(location, blob);
    for (const weight of this.#in(location)) {
      const { offset, length } = weight;
      if (offset + length > file.position)
        fail(
          `a weight needs ${length} bytes at offset ${offset} of "${location}", which has only ${file.position}`,
          "invalid_model",
        );
      if (this.#onHost.has(`${offset} ${length} ${location}`)) continue;
      weight.blob = blob ??= await file.finish();
      weight.bridge = this.#homeOf(length).bridge;
      // It overlaps another, and so was not taken from the stream.
      if (!weight.bridge)
        await callWaiting("fetch_weight", [this.address, location, offset, length]);
    }
  }

  #homeOf(length: number): Device {
    return length > LARGE_BYTES ? this.device : this.host;
  }

  #in(location: string): Weight[] {
    return this.weights.filter((weight) => weight.location === location);
  }
}

/** @internal Gives what the module's `load` does, and on a GPU the Blobs that its weights are in, from which it can be loaded again. */
export async function loadModel<Loaded>(
  files: Files,
  devices: Promise<[device: Device, host: Device]>,
): Promise<[Loaded, Files]> {
  const url = urlOf(files.model);
  const options = { ...files.options, cached: files.options.cache ? new CachedFiles() : undefined };
  let file: Download | undefined;
  let loader: Loader | undefined;
  try {
    const own = (file = new Download(files.model, options));
    const { device, host } = (loader = new Loader(...(await devices)));
    const bytes = await readSkeleton(own, (length) => loader!.receive(own, "", length));
    const skeleton = asarray(bytes, { device: host });
    try {
      loader.call("parse", skeleton, url?.href ?? "the bytes");
    } finally {
      skeleton.dispose();
    }
    for (const location of new Set(["", ...loader.weights.map((weight) => weight.location)])) {
      if (location !== "") {
        file = new Download(findExternal(location, url, files), options);
        await loader.receiveExternal(file, location);
      }
      await loader.finish(file, location);
    }
    const loaded = await callWaiting<Loaded>("load", [loader.address, device.address]);
    await options.cached?.commit();
    const { blobs } = loader;
    return [loaded, { model: blobs.get("")!, externalData: [...blobs], options: {} }];
  } finally {
    file?.cancel();
    if (loader) call("end_loading", loader.address);
  }
}
