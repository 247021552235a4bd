// A browser does not see at once that its GPU has finished. Left alone, Chromium looks every 2 ms,
// which is longer than a token takes, and Firefox every 100 ms. Chromium also looks whenever a
// message arrives, and Firefox at each submission, so a wait keeps an empty one on its way.

// Each takes about a tenth of a millisecond. On longer work, a late look at the device matters little.
const MAX_EAGER_NUDGES = 100;
const LATER_NUDGE_MILLISECONDS = 4;

const isFirefox = globalThis.navigator?.userAgent.includes("Firefox");

export function promptly<Value>(
  device: GPUDevice,
  completion: Promise<Value>,
  eagerNudges = MAX_EAGER_NUDGES,
): Promise<Value> {
  let isOver = false;
  const stop = () => (isOver = true);
  const nudge = () => {
    if (isOver) return;
    if (isFirefox) device.queue.submit([]);
    if (eagerNudges-- > 0) {
      device.pushErrorScope("validation");
      device.popErrorScope().then(nudge, stop);
    } else if (isFirefox) {
      setTimeout(nudge, LATER_NUDGE_MILLISECONDS);
    }
  };
  nudge();
  return completion.finally(stop);
}

/** For what has been submitted, when more work follows it. A failure is reported by itself. */
export function batchDone(device: GPUDevice): Promise<unknown> {
  return promptly(device, device.queue.onSubmittedWorkDone(), 0).catch(() => {});
}
