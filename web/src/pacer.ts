// Keeps little enough work in flight that the page's frames get between it. Estimates cut the work
// into batches, and the clock says how many of those may be in flight: two on a GPU that is as slow
// as described, and more on a faster one, which would otherwise idle while the page hears of each.

import { batchDone } from "./waiting.js";

/** By estimate. */
export const LONG_BATCH_SECONDS = 0.02;
const MILLISECONDS_IN_FLIGHT = 40;
const LEAST_BATCHES = 2;
// Bounds the harm when a batch that was far shorter than its estimate is followed by true ones.
const MOST_BATCHES = 32;

export class Pacer {
  #allowed = LEAST_BATCHES;
  readonly #inFlight: Promise<unknown>[] = [];

  /** Notes that a long batch has been submitted, and gives what the next must wait for. */
  follow(device: GPUDevice): Promise<unknown> | undefined {
    const [began, count] = [performance.now(), this.#inFlight.length + 1];
    const end = () => {
      void this.#inFlight.shift();
      const fitting = Math.floor((count * MILLISECONDS_IN_FLIGHT) / (performance.now() - began));
      this.#allowed = Math.min(Math.max(fitting, LEAST_BATCHES), MOST_BATCHES);
    };
    this.#inFlight.push(batchDone(device).then(end));
    return this.#inFlight[count - this.#allowed];
  }
}
