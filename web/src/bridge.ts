// Makes the WebGPU calls of src/gpu/webgpu/browser/driver.cpp, which knows objects by number.

import { ImageKernels } from "./images/on-gpu.js";
import { Queue, type Range, Usage } from "./queue.js";
import { bytesAt, imports, numbersAt, reply, textAt, wordsAt } from "./runtime.js";
import { Stopwatch } from "./stopwatch.js";

interface Pipeline {
  layout: GPUBindGroupLayout;
  compiled: Promise<void>;
  ready?: GPUComputePipeline;
  /** It fails the device only if a run needs it. */
  fault?: string;
}

const COMPUTE_STAGE = 4;
const BINDING_TYPES = ["uniform", "read-only-storage", "storage"] as const;

const bridges: Bridge[] = [];

export class Bridge {
  readonly number = bridges.push(this) - 1;
  readonly queue: Queue;
  readonly stopwatch: Stopwatch;
  readonly images: ImageKernels;
  readonly #objects = new Map<number, () => unknown>();
  readonly #numbers = new WeakMap<GPUBuffer, number>();
  readonly #retained = new Map<number, number>();
  #last = 0;
  #isLookingAhead = false;
  /** Settles once every pipeline so far has compiled. */
  compiled: Promise<unknown> = Promise.resolve();

  constructor(device: GPUDevice) {
    this.queue = new Queue(device);
    this.stopwatch = new Stopwatch(this.queue);
    this.images = new ImageKernels(this.queue);
  }

  /** It is made when first used. Work that waits for a pipeline thus holds no memory before its turn. */
  add(make: () => unknown): number {
    let object: unknown;
    // A long-lived page can use up the numbers.
    do this.#last = (this.#last % 0x7fffffff) + 1;
    while (this.#objects.has(this.#last));
    this.#objects.set(this.#last, () => (object ??= make()));
    return this.#last;
  }

  get<Type>(number: number): Type {
    return this.later<Type>(number)();
  }

  later<Type>(number: number): () => Type {
    return this.#objects.get(number) as () => Type;
  }

  addBuffer(bytes: number, usage: number): number {
    const number = this.add(() => {
      const buffer = this.queue.createBuffer(bytes, usage);
      this.#numbers.set(buffer, number);
      return buffer;
    });
    this.#retained.set(number, 1);
    return number;
  }

  /** A buffer keeps one number however often it is wrapped, so that an overlap can be seen. */
  retain(buffer: GPUBuffer): number {
    const known = this.#numbers.get(buffer)!;
    const number =
      this.#retained.has(known) && this.get(known) === buffer ? known : this.add(() => buffer);
    this.#numbers.set(buffer, number);
    this.#retained.set(number, (this.#retained.get(number) ?? 0) + 1);
    return number;
  }

  release(number: number): void {
    const holders = this.#retained.get(number) ?? 1;
    if (holders > 1) return void this.#retained.set(number, holders - 1);
    this.#retained.delete(number);
    this.#objects.delete(number);
  }

  /** Once the device has caught up, calls `next` in a task of its own until that returns 0, and each time waits for what it compiles. */
  async compileAhead(next: () => number): Promise<void> {
    if (this.#isLookingAhead) return;
    this.#isLookingAhead = true;
    try {
      await this.queue.finish();
      do {
        await this.compiled;
        await new Promise((resolve) => setTimeout(resolve));
      } while (!this.queue.failure && next());
    } catch {
      // The device has failed, which the next call reports.
    } finally {
      this.#isLookingAhead = false;
    }
  }

  rangesAt(address: number, count: number): (() => Range)[] {
    const values = numbersAt(address, 3 * count);
    return Array.from({ length: count }, (_, i) => {
      const [number, offset, size] = values.slice(3 * i, 3 * i + 3);
      const buffer = this.later<GPUBuffer>(number);
      return () => ({ buffer: buffer(), offset, size });
    });
  }
}

function compile(bridge: Bridge, label: string, code: string, bindings: Uint8Array): Pipeline {
  const { queue } = bridge;
  const { device } = queue;
  const layout = device.createBindGroupLayout({
    entries: Array.from(bindings, (access, binding) => ({
      binding,
      visibility: COMPUTE_STAGE,
      buffer: { type: BINDING_TYPES[access] },
    })),
  });
  const module = queue.watch("validation", () => device.createShaderModule({ label, code }));
  const pipeline: Pipeline = {
    layout,
    compiled: device
      .createComputePipelineAsync({
        label,
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module, entryPoint: "main" },
      })
      .then(
        (ready) => void (pipeline.ready = ready),
        (error: Error) =>
          void (pipeline.fault = `a ${label} kernel did not compile: ${error.message}`),
      ),
  };
  bridge.compiled = bridge.compiled.then(() => pipeline.compiled);
  return pipeline;
}

imports.gpu = {
  create_buffer(device: number, bytes: number, hasArguments: boolean): number {
    const usage =
      Usage.Storage | Usage.CopyTarget | (hasArguments ? Usage.Uniform : Usage.CopySource);
    return bridges[device].addBuffer(bytes, usage);
  },

  destroy_buffer(device: number, number: number): void {
    const bridge = bridges[device];
    const buffer = bridge.later<GPUBuffer>(number);
    bridge.release(number);
    bridge.queue.destroy(buffer);
  },

  release: (device: number, number: number) => bridges[device].release(number),

  compile(
    device: number,
    name: number,
    nameLength: number,
    code: number,
    codeLength: number,
    bindings: number,
    count: number,
  ): number {
    const bridge = bridges[device];
    const label = textAt(name, nameLength);
    const pipeline = compile(bridge, label, textAt(code, codeLength), bytesAt(bindings, count));
    return bridge.add(() => pipeline);
  },

  is_ready: (device: number, pipeline: number) =>
    Boolean(bridges[device].get<Pipeline>(pipeline).ready),

  bind(device: number, pipeline: number, ranges: number, count: number): number {
    const bridge = bridges[device];
    const { layout } = bridge.get<Pipeline>(pipeline);
    const resources = bridge.rangesAt(ranges, count);
    return bridge.add(() =>
      bridge.queue.device.createBindGroup({
        layout,
        entries: resources.map((range, binding) => ({ binding, resource: range() })),
      }),
    );
  },

  dispatch(
    device: number,
    pipelineNumber: number,
    groupNumber: number,
    width: number,
    height: number,
    seconds: number,
  ): void {
    const bridge = bridges[device];
    const { queue } = bridge;
    const pipeline = bridge.get<Pipeline>(pipelineNumber);
    const group = bridge.later<GPUBindGroup>(groupNumber);
    const stamps = bridge.stopwatch.stamps();
    if (!pipeline.ready)
      queue.enqueue(() =>
        pipeline.compiled.then(() => pipeline.fault && queue.fail(pipeline.fault)),
      );
    queue.enqueue(() => queue.dispatch(pipeline.ready!, group(), width, height, seconds, stamps));
  },

  time: (device: number, count: number) => bridges[device].stopwatch.begin(count),

  write(device: number, buffer: number, address: number, length: number): void {
    const bytes = bytesAt(address, length);
    // Deno, and Dawn for Node, take no shared memory.
    bridges[device].queue.write(
      bridges[device].get(buffer),
      "process" in globalThis ? bytes.slice() : bytes,
    );
  },

  read(device: number, ranges: number, targets: number, count: number): boolean {
    const bridge = bridges[device];
    const wanted = bridge.rangesAt(ranges, count).map((range) => range());
    const read = reply(async () => ({ asked: wanted, parts: await bridge.queue.read(wanted) }));
    if (!read) return false;
    // A repeated call may have other buffers, or leave out checks that have passed during the wait.
    wanted.forEach(({ buffer, offset, size }, i) => {
      const same = read.asked.findIndex((old) => old.buffer === buffer && old.offset === offset);
      const place = count < read.asked.length && same >= 0 ? same : i;
      bytesAt(wordsAt(targets, count)[i], size).set(read.parts[place]);
    });
    return true;
  },
};
