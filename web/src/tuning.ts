// Times a model's kernels, and checks the winners that a page has stored.

import type { Device } from "./device.js";
import { fail } from "./error.js";
import type { Tuning } from "./model-types.js";
import type { TuningJob, Winners } from "./runner.js";
import { call } from "./runtime.js";

const VERSION = 1;

const ownerOf = ({ name, features }: Device) => `${name}: ${features.join(", ")}`;

export function tuningOf(device: Device, winners: Winners): Tuning {
  return { version: VERSION, device: ownerOf(device), winners };
}

export function checkTuning(tuning: Tuning): void {
  const { version, winners } = tuning;
  if (version !== VERSION || !winners || Object.values(winners).some((x) => typeof x !== "string"))
    fail(`Model: tuning has version ${version}; it must be what tune gives, of version ${VERSION}`);
}

/** A visitor's GPU may change between visits, which is no error. */
export function winnersFor(device: Device, tuning: Tuning): Winners {
  if (tuning.device === ownerOf(device)) return tuning.winners;
  console.warn(`tilewright: ignoring a tuning that is for another device, ${tuning.device}`);
  return {};
}

/** Drives a Tuner of src/graph/tuner.h, and frees it. */
export async function findWinners(
  tuner: number,
  { bridge }: Device,
  { seconds, signal, onProgress }: TuningJob,
): Promise<Winners> {
  const began = performance.now();
  try {
    signal?.throwIfAborted();
    for (let share = 0; share <= 1; ) {
      const start = performance.now();
      if (!call<number>("queue_batch", tuner)) break;
      await Promise.all([bridge?.compiled, bridge?.queue.finish()]);
      const end = performance.now();
      const done = call<number>("record_batch", tuner, (end - start) / 1e3);
      share = Math.max(done, (end - began) / 1e3 / seconds);
      onProgress?.(Math.min(share, 1));
      if (!bridge) await new Promise((resolve) => setTimeout(resolve));
      signal?.throwIfAborted();
    }
    onProgress?.(1);
    return Object.fromEntries(call<[string, string][]>("winners_of", tuner));
  } finally {
    call("end_tuning", tuner);
  }
}
