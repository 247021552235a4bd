// Orders the work of one GPUDevice. A task that must wait, for a pipeline or for a file, holds back
// those after it, so nothing that queues work has to wait itself.

import type { Bytes } from "./download.js";
import { errorOf, type TilewrightError } from "./error.js";
import { LONG_BATCH_SECONDS, Pacer } from "./pacer.js";
import { promptly } from "./waiting.js";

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

// An idle device is given its first work soon. Each later batch is larger, since the device has the
// last one to get on with, so that a run of any length takes few submissions.
const FIRST_BATCH_DISPATCHES = 16;
const FIRST_BATCH_SECONDS = 2.5e-4;
const BATCH_GROWTH = 4;
const MAX_KEPT_STAGING = 2 ** 25;
// Every device has buffers of this size.
const MAX_SHARED_READ = 2 ** 28;

/** Reads that have been asked for with nothing between them. */
interface SharedRead {
  ranges: Range[];
  parts: Promise<Bytes[]>;
  begin: () => void;
}

export interface Range {
  buffer: GPUBuffer;
  offset: number;
  size: number;
}

// Copies move whole words.
const copiedSize = ({ offset, size }: Range) => roundUp((offset % 4) + size, 4);
const totalOf = (ranges: Range[]) => ranges.reduce((sum, range) => sum + copiedSize(range), 0);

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
  #seconds = 0;
  #batchScale = 1;
  #sharedRead?: SharedRead;
  #willSubmit = false;
  #verified: Promise<unknown> = Promise.resolve();
  readonly #pacer = new Pacer();
  readonly #waiting = new Set<(error: Error) => void>();
  readonly #staging = new Map<number, GPUBuffer[]>();

  constructor(readonly device: GPUDevice) {
    void device.lost.then((info) =>
      this.fail(`the device was lost: ${info.message || info.reason}`),
    );
  }

  fail(reason: string): void {
    this.failure ??= errorOf(
      `webgpu failed, so its tensors are gone and a new Device is needed: ${reason}`,
      "device_lost",
    );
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
    this.#sharedRead?.begin();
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
    seconds: number,
    timestampWrites?: GPUComputePassTimestampWrites,
  ): Promise<unknown> | void {
    if (!this.#pass || timestampWrites)
      this.#pass = this.encoder().beginComputePass({ timestampWrites });
    this.#pass.setPipeline(pipeline);
    this.#pass.setBindGroup(0, group);
    this.#pass.dispatchWorkgroups(width, height);
    if (timestampWrites) this.encoder();
    const isLong = (this.#seconds += seconds) >= LONG_BATCH_SECONDS;
    const fullness = Math.max(
      ++this.#dispatches / FIRST_BATCH_DISPATCHES,
      this.#seconds / FIRST_BATCH_SECONDS,
    );
    if (isLong || fullness >= this.#batchScale) {
      this.submit();
      this.#batchScale *= BATCH_GROWTH;
    }
    if (isLong) return this.#pacer.follow(this.device);
    if (this.#willSubmit) return;
    this.#willSubmit = true;
    // A backlog's tasks are microtasks themselves, so this goes after the last of them.
    queueMicrotask(() =>
      this.enqueue(() => {
        this.submit();
        this.#willSubmit = false;
        this.#batchScale = 1;
      }),
    );
  }

  submit(): void {
    if (!this.#encoder) return;
    this.watch("validation", () => this.device.queue.submit([this.encoder().finish()]));
    this.#encoder = undefined;
    this.#dispatches = this.#seconds = 0;
  }

  writeNow(buffer: GPUBuffer, offset: number, bytes: Bytes): void {
    this.submit(); // A write would overtake what has not been submitted.
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, offset, bytes.buffer, bytes.byteOffset, whole);
    if (whole === bytes.length) return;
    const last = new Uint8Array(4);
    last.set(bytes.subarray(whole));
    this.device.queue.writeBuffer(buffer, offset + whole, last);
  }

  /** The bytes may change once this returns. */
  write(buffer: GPUBuffer, bytes: Bytes, offset = 0): void {
    const kept = this.#backlog ? bytes.slice() : bytes;
    this.enqueue(() => this.writeNow(buffer, offset, kept));
  }

  /** Starts `work` in order, without holding back what follows. */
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
      return promptly(this.device, this.device.queue.onSubmittedWorkDone());
    });
  }

  /** Reads that are asked for together share one wait. */
  async read(ranges: Range[]): Promise<Bytes[]> {
    if (this.#sharedRead && totalOf([...this.#sharedRead.ranges, ...ranges]) > MAX_SHARED_READ)
      this.#sharedRead.begin();
    const shared = (this.#sharedRead ??= this.#openRead());
    const end = shared.ranges.push(...ranges);
    return (await shared.parts).slice(end - ranges.length, end);
  }

  #openRead(): SharedRead {
    const ranges: Range[] = [];
    let begin!: () => void;
    const parts = new Promise<Bytes[]>((resolve) => {
      begin = () => {
        if (this.#sharedRead?.ranges !== ranges) return;
        this.#sharedRead = undefined;
        resolve(this.#readNow(ranges));
      };
    });
    queueMicrotask(begin);
    return { ranges, parts, begin };
  }

  #readNow(ranges: Range[]): Promise<Bytes[]> {
    const sizes = ranges.map(copiedSize);
    const total = totalOf(ranges);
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
      await promptly(this.device, staging.mapAsync(MAP_READ, 0, total));
      const mapped = new Uint8Array(staging.getMappedRange(0, total));
      const parts = starts.map((start, i) => mapped.slice(start, start + ranges[i].size));
      staging.unmap();
      const kept = this.#staging.get(size) ?? [];
      if (size > MAX_KEPT_STAGING || kept.length >= 4) staging.destroy();
      else this.#staging.set(size, [...kept, staging]);
      return parts;
    });
  }

  /** Frees the buffers that reads have gone through. */
  releaseStaging(): void {
    for (const buffer of [...this.#staging.values()].flat()) buffer.destroy();
    this.#staging.clear();
  }

  /** Once the work so far has been submitted. */
  destroy(buffer: () => GPUBuffer): void {
    if (this.failure) buffer().destroy(); // The GPUDevice may live on, and its memory is needed.
    this.enqueue(() => {
      this.submit();
      buffer().destroy();
    });
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    return this.watch("out-of-memory", () => this.device.createBuffer({ size, usage }));
  }
}
