// The clock of the browser benchmark.

export async function milliseconds(action) {
  const began = performance.now();
  await action();
  return performance.now() - began;
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median of batches. */
export async function latency({ seconds, rounds }, action) {
  const count = Math.ceil((1e3 * seconds) / (await milliseconds(action)));
  const times = [];
  for (let round = 0; round < rounds; ++round) {
    const all = await milliseconds(async () => {
      for (let i = 0; i < count; ++i) await action();
    });
    times.push(all / count);
  }
  return median(times);
}
