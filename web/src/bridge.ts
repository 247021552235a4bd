// Makes the WebGPU calls of src/gpu/webgpu/browser/driver.cpp, which knows objects by number.

import { ImageKernels } from "./images/on-gpu.js";
import { Queue, type Range, Usage } from "./queue.js";
import { bytesAt, imports, numbersAt, reply, textAt, wordsAt } from "./runtime.js";
import { Stopwatch } from "./stopwatch.js";

interface Pipeline {
  layout: GPUBindGroupLayout;
  compiled: Promise<void>;
  ready?: GPUComputePipeline;
}

const COMPUTE_STAGE = 4;
const BINDING_TYPES = ["uniform", "read-only-storage", "storage"] as const;

const bridges: Bridge[] = [];

export class Bridge {
  readonly number = bridges.push(this) - 1;
  readonly queue: Queue;
  readonly stopwatch: Stopwatch;
  readonly images: ImageKernels;
  readonly #objects = new Map<number, unknown>();
  readonly #numbers = new Map<GPUBuffer, number>();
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

  add(object: unknown): number {
    // A long-lived page can use up the numbers.
    do this.#last = (this.#last % 0x7fffffff) + 1;
    while (this.#objects.has(this.#last));
    this.#objects.set(this.#last, object);
    return this.#last;
  }

  get<Type>(number: number): Type {
    return this.#objects.get(number) as Type;
  }

  /** A buffer keeps one number however often it is wrapped, so that an overlap can be seen. */
  retain(buffer: GPUBuffer): number {
    const number = this.#numbers.get(buffer) ?? this.add(buffer);
    this.#numbers.set(buffer, number);
    this.#retained.set(number, (this.#retained.get(number) ?? 0) + 1);
    return number;
  }

  release(number: number): void {
    const holders = this.#retained.get(number) ?? 1;
    if (holders > 1) return void this.#retained.set(number, holders - 1);
    this.#numbers.delete(this.get(number));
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

  rangesAt(address: number, count: number): Range[] {
    const values = numbersAt(address, 3 * count);
    return Array.from({ length: count }, (_, i) => ({
      buffer: this.get<GPUBuffer>(values[3 * i]),
      offset: values[3 * i + 1],
      size: values[3 * i + 2],
    }));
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
        (error: Error) => queue.fail(`a ${label} kernel did not compile: ${error.message}`),
      ),
  };
  bridge.compiled = bridge.compiled.then(() => pipeline.compiled);
  return pipeline;
}

imports.gpu = {
  create_buffer(device: number, bytes: number, hasArguments: boolean): number {
    const usage =
      Usage.Storage | Usage.CopyTarget | (hasArguments ? Usage.Uniform : Usage.CopySource);
    return bridges[device].retain(bridges[device].queue.createBuffer(bytes, usage));
  },

  destroy_buffer(device: number, number: number): void {
    const bridge = bridges[device];
    const buffer = bridge.get<GPUBuffer>(number);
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
    return bridge.add(
      compile(bridge, textAt(name, nameLength), textAt(code, codeLength), bytesAt(bindings, count)),
    );
  },

  bind(device: number, pipeline: number, ranges: number, count: number): number {
    const bridge = bridges[device];
    const entries = bridge
      .rangesAt(ranges, count)
      .map((resource, binding) => ({ binding, resource }));
    return bridge.add(
      bridge.queue.device.createBindGroup({
        layout: bridge.get<Pipeline>(pipeline).layout,
        entries,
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
    const group = bridge.get<GPUBindGroup>(groupNumber);
    const stamps = bridge.stopwatch.stamps();
    if (!pipeline.ready) queue.enqueue(() => pipeline.compiled);
    queue.enqueue(() => queue.dispatch(pipeline.ready!, group, width, height, seconds, stamps));
  },

  time: (device: number, count: number) => bridges[device].stopwatch.begin(count),

  write(device: number, buffer: number, address: number, length: number): void {
    const bytes = bytesAt(address, length);
    // Dawn for Node takes no shared memory.
    bridges[device].queue.write(
      bridges[device].get(buffer),
      globalThis.location ? bytes : bytes.slice(),
    );
  },

  read(device: number, ranges: number, targets: number, count: number): boolean {
    const bridge = bridges[device];
    const wanted = bridge.rangesAt(ranges, count);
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
