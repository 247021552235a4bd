// Orders the work of one GPUDevice. A task that must wait, for a pipeline or for a file, holds back
// those after it, so nothing that queues work has to wait itself.

import { TilewrightError } from "./error.js";

// GPUBufferUsage and its like are not global in Node.
export const enum Usage {
  MapRead = 1,
  CopySource = 4,
  CopyTarget = 8,
  Uniform = 64,
  Storage = 128,
  QueryResolve = 512,
}
const MAP_READ = 1;

// Either takes a large GPU longer than a submission takes the host.
const BATCH_DISPATCHES = 128;
const BATCH_BYTES = 2 ** 30;
const MAX_KEPT_STAGING = 2 ** 25;

export interface Range {
  buffer: GPUBuffer;
  offset: number;
  size: number;
}

export function roundUp(size: number, unit: number): number {
  return Math.ceil(size / unit) * unit;
}

export class Queue {
  /** Why the device cannot be used any more. */
  failure?: TilewrightError;

  #backlog?: Promise<void>;
  #encoder?: GPUCommandEncoder;
  #pass?: GPUComputePassEncoder;
  #dispatches = 0;
  #bytes = 0;
  #isBusy = false; // Something has been submitted since the last wait.
  #willSubmit = false;
  #verified: Promise<unknown> = Promise.resolve();
  readonly #waiting = new Set<(error: Error) => void>();
  readonly #staging = new Map<number, GPUBuffer[]>();

  constructor(readonly device: GPUDevice) {
    void device.lost.then((info) =>
      this.fail(`the device was lost: ${info.message || info.reason}`),
    );
  }

  fail(reason: string): void {
    this.failure ??= new TilewrightError(`webgpu failed, and a new Device is needed: ${reason}`);
    for (const reject of this.#waiting) reject(this.failure);
  }

  /** Rejects as soon as the device fails. */
  guard<Value>(work: Promise<Value>): Promise<Value> {
    return new Promise((resolve, reject) => {
      if (this.failure) reject(this.failure);
      this.#waiting.add(reject);
      work.then(resolve, reject).finally(() => this.#waiting.delete(reject));
    });
  }

  /** WebGPU drops bad work and says so later. No result is given out before it has had its say. */
  watch<Value>(filter: GPUErrorFilter, action: () => Value): Value {
    this.device.pushErrorScope(filter);
    try {
      return action();
    } finally {
      const verdict = this.device.popErrorScope().then(
        (error) => error && this.fail(error.message),
        () => {}, // The device has been lost, which is reported by itself.
      );
      this.#verified = this.#verified.then(() => verdict);
    }
  }

  enqueue(task: () => Promise<unknown> | void): void {
    if (this.failure) return;
    const wait = this.#backlog
      ? this.#backlog.then(() => (this.failure ? undefined : task()))
      : task();
    if (!wait) return;
    const done = () => {
      if (this.#backlog === backlog) this.#backlog = undefined;
    };
    const backlog = wait.then(done, (error: Error) => this.fail(error.message));
    this.#backlog = backlog;
  }

  // The next four are for tasks.

  encoder(): GPUCommandEncoder {
    this.#pass?.end();
    this.#pass = undefined;
    return (this.#encoder ??= this.device.createCommandEncoder());
  }

  dispatch(
    pipeline: GPUComputePipeline,
    group: GPUBindGroup,
    width: number,
    height: number,
    bytes: number,
    timestampWrites?: GPUComputePassTimestampWrites,
  ): void {
    if (!this.#pass || timestampWrites)
      this.#pass = this.encoder().beginComputePass({ timestampWrites });
    this.#pass.setPipeline(pipeline);
    this.#pass.setBindGroup(0, group);
    this.#pass.dispatchWorkgroups(width, height);
    if (timestampWrites) this.encoder();
    // An idle device is given its first work sooner.
    const haste = this.#isBusy ? 1 : 8;
    this.#bytes += bytes;
    if (++this.#dispatches * haste >= BATCH_DISPATCHES || this.#bytes * haste >= BATCH_BYTES) {
      this.submit();
    } else if (!this.#willSubmit) {
      this.#willSubmit = true;
      queueMicrotask(() => {
        this.#willSubmit = false;
        this.enqueue(() => this.submit());
      });
    }
  }

  submit(): void {
    if (!this.#encoder) return;
    this.watch("validation", () => this.device.queue.submit([this.encoder().finish()]));
    this.#encoder = undefined;
    this.#dispatches = this.#bytes = 0;
    this.#isBusy = true;
  }

  writeNow(buffer: GPUBuffer, offset: number, bytes: Uint8Array<ArrayBuffer>): void {
    this.submit(); // A write would overtake what has not been submitted.
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, offset, bytes.buffer, bytes.byteOffset, whole);
    if (whole === bytes.length) return;
    const last = new Uint8Array(4);
    last.set(bytes.subarray(whole));
    this.device.queue.writeBuffer(buffer, offset + whole, last);
  }

  /** The bytes may change once this returns. */
  write(buffer: GPUBuffer, bytes: Uint8Array<ArrayBuffer>): void {
    const kept = this.#backlog ? bytes.slice() : bytes;
    this.enqueue(() => this.writeNow(buffer, 0, kept));
  }

  /** Starts `work` in its turn, without holding back what follows. */
  #wait<Value>(work: () => Promise<Value>): Promise<Value> {
    const done = new Promise<Value>((resolve, reject) =>
      this.enqueue(() => void work().then(resolve, reject)),
    );
    const verified = done
      .catch(async (error: Error) => {
        await this.#verified; // Its verdict is the clearer one.
        this.fail(`the device was lost, or ran out of memory: ${error.message}`);
      })
      .then(async (value) => {
        await this.#verified;
        this.#isBusy = false;
        return value as Value;
      });
    return this.guard(verified);
  }

  /** Waits until everything so far has been submitted. */
  flush(): Promise<void> {
    return this.#wait(async () => this.submit());
  }

  finish(): Promise<undefined> {
    return this.#wait(() => {
      this.submit();
      return this.device.queue.onSubmittedWorkDone();
    });
  }

  read(ranges: Range[]): Promise<Uint8Array<ArrayBuffer>[]> {
    // Copies move whole words.
    const sizes = ranges.map(({ offset, size }) => roundUp((offset % 4) + size, 4));
    const total = sizes.reduce((sum, size) => sum + size);
    const size = total > MAX_KEPT_STAGING ? total : 2 ** Math.ceil(Math.log2(Math.max(total, 256)));
    return this.#wait(async () => {
      const staging =
        this.#staging.get(size)?.pop() ?? this.createBuffer(size, Usage.MapRead | Usage.CopyTarget);
      let place = 0;
      const starts = ranges.map(({ buffer, offset }, i) => {
        this.encoder().copyBufferToBuffer(buffer, offset - (offset % 4), staging, place, sizes[i]);
        place += sizes[i];
        return place - sizes[i] + (offset % 4);
      });
      this.submit();
      await staging.mapAsync(MAP_READ, 0, total);
      const mapped = new Uint8Array(staging.getMappedRange(0, total));
      const parts = starts.map((start, i) => mapped.slice(start, start + ranges[i].size));
      staging.unmap();
      const kept = this.#staging.get(size) ?? [];
      if (size > MAX_KEPT_STAGING || kept.length >= 4) staging.destroy();
      else this.#staging.set(size, [...kept, staging]);
      return parts;
    });
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    return this.watch("out-of-memory", () => this.device.createBuffer({ size, usage }));
  }
}
