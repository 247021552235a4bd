const BATCH_SECONDS = 0.1;
const ROUNDS = 3;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1e3;
}

/** The best time of one call, from batches that are long enough for a coarse clock. `wait` ends each batch. */
export async function timeCalls(
  call: () => Promise<unknown> | void,
  wait: () => Promise<unknown>,
): Promise<number> {
  const batch = (count: number) =>
    secondsOf(async () => {
      for (let i = 0; i < count; ++i) await call();
      await wait();
    });
  let count = 1;
  let best = await batch(count);
  while (best < BATCH_SECONDS) best = await batch((count *= 2));
  for (let round = 1; round < ROUNDS; ++round) {
    await new Promise((resolve) => setTimeout(resolve)); // Lets the page paint.
    best = Math.min(best, await batch(count));
  }
  return best / count;
}
