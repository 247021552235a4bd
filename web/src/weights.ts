// Weights on their way to a device. A GPU's enter the WebAssembly heap only if planning needs their
// values, and stay in Blobs for a later plan that wants them in another form. web/native/exports.cpp
// is the other side.

import type { Bridge } from "./bridge.js";
import { type Bytes, readBlob, STRETCH_BYTES } from "./download.js";
import type { Queue } from "./queue.js";
import { bytesAt, imports, reply, textAt } from "./runtime.js";
import { batchDone } from "./waiting.js";

export interface Weight {
  /** Empty for the model's own file. */
  location: string;
  offset: number;
  length: number;
  // Set once the file is at hand.
  blob?: Blob;
  bridge?: Bridge;
}

// A browser holds written bytes until the device has taken them.
const MAX_UNFINISHED_BYTES = 2 ** 26;

const weights = new Map<number, Weight>();
let declared: Weight[] = [];
let count = 0;
let unfinished = 0;
let finishing: Promise<unknown> | undefined;

/** The weights that the module declares during `action`. */
export function declaredBy<Value>(action: () => Value): [Value, Weight[]] {
  declared = [];
  return [action(), declared];
}

function read({ blob, offset }: Weight, start: number, length: number): Promise<Bytes> {
  return readBlob(blob!, offset + start, length);
}

/** Call it after each write. It waits while the device is more than one batch behind. */
export async function keepPace(queue: Queue, written: number): Promise<void> {
  if ((unfinished += written) < MAX_UNFINISHED_BYTES) return;
  const earlier = finishing;
  [unfinished, finishing] = [0, batchDone(queue.device)];
  await earlier;
}

async function upload(weight: Weight, buffer: GPUBuffer): Promise<void> {
  const { queue } = weight.bridge!;
  for (let done = 0; done < weight.length; done += STRETCH_BYTES) {
    const bytes = await read(weight, done, Math.min(STRETCH_BYTES, weight.length - done));
    queue.writeNow(buffer, done, bytes);
    await keepPace(queue, bytes.length);
  }
}

Object.assign(imports.host, {
  declare_weight(location: number, locationLength: number, offset: number, length: number): number {
    const weight = { location: textAt(location, locationLength), offset, length };
    declared.push(weight);
    weights.set(++count, weight);
    return count;
  },

  fetch_weight(number: number, target: number): boolean {
    const weight = weights.get(number)!;
    const bytes = weight.blob && reply(() => read(weight, 0, weight.length), weight);
    if (!bytes) return false;
    bytesAt(target, bytes.length).set(bytes);
    weight.blob = undefined; // The module keeps what it has fetched.
    return true;
  },

  upload_weight(number: number, target: number): void {
    const weight = weights.get(number)!;
    const buffer = weight.bridge!.later<GPUBuffer>(target);
    weight.bridge!.queue.enqueue(() => upload(weight, buffer()));
  },

  forget_weight: (number: number) => weights.delete(number),
});
