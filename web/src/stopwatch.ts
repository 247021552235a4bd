// Times single dispatches on the device.

import { type Queue, Usage } from "./queue.js";

const SET_SIZE = 4096;

export class Stopwatch {
  #left = 0;
  #used = 0;
  #groups: number[] = [];
  #sets: GPUQuerySet[] = [];

  constructor(readonly queue: Queue) {}

  /** The next `count` dispatches are timed, as a group. */
  begin(count: number): void {
    this.#groups.push((this.#left = count));
  }

  /** For the next dispatch, if it is timed. */
  stamps(): GPUComputePassTimestampWrites | undefined {
    if (this.#left === 0) return undefined;
    --this.#left;
    const index = this.#used % SET_SIZE;
    this.#used += 2;
    if (index === 0)
      this.#sets.push(this.queue.device.createQuerySet({ type: "timestamp", count: SET_SIZE }));
    return {
      querySet: this.#sets.at(-1)!,
      beginningOfPassWriteIndex: index,
      endOfPassWriteIndex: index + 1,
    };
  }

  /** The seconds of each dispatch of each group so far. */
  async take(): Promise<number[][]> {
    const [groups, sets] = [this.#groups, this.#sets];
    [this.#groups, this.#sets, this.#used] = [[], [], 0];
    if (sets.length === 0) return [];
    const size = sets.length * SET_SIZE * 8;
    const buffer = this.queue.createBuffer(size, Usage.QueryResolve | Usage.CopySource);
    this.queue.enqueue(() =>
      sets.forEach((set, i) =>
        this.queue.encoder().resolveQuerySet(set, 0, SET_SIZE, buffer, i * SET_SIZE * 8),
      ),
    );
    const [bytes] = await this.queue.read([{ buffer, offset: 0, size }]);
    for (const object of [buffer, ...sets]) object.destroy();
    const ticks = new BigInt64Array(bytes.buffer);
    let next = 0;
    const seconds = () => Math.max(Number(-ticks[next++] + ticks[next++]), 0) * 1e-9;
    return groups.map((count) => Array.from({ length: count }, seconds));
  }
}
