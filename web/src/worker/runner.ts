// Runs a model in a worker, on a device like the page's. Outputs come back to the page's device.

import type { Device } from "../device.js";
import { fail } from "../error.js";
import type { Explanation, RunOptions } from "../model-types.js";
import type { Inputs, Runner, Shapes, Signature, Timed, TuningJob, Winners } from "../runner.js";
import { load } from "../runtime.js";
import type { Files } from "../sources.js";
import { asarray, make, Tensor } from "../tensor.js";
import { Channel } from "./channel.js";
import { buffersOf, type HostArrays, sendFiles } from "./messages.js";

/** Copies host data at once, or with `transfer` takes its buffers, and begins to read tensors. */
async function take(inputs: Inputs, transfer = false): Promise<HostArrays> {
  const entries = Object.entries(inputs);
  const onHost: HostArrays = {};
  for (const [name, input] of entries) {
    if (input instanceof Tensor) continue;
    const { data, shape, dtype } = input;
    if (!("slice" in data)) fail(`input "${name}" is a DataView; it must be a typed array`);
    if (transfer && !(data.buffer instanceof ArrayBuffer))
      fail(`run: input "${name}" is in shared memory, which cannot be transferred`);
    onHost[name] = {
      data: transfer ? data : (data as Uint8Array).slice(),
      shape: [...shape],
      dtype,
    };
  }
  const taken = structuredClone(onHost, { transfer: buffersOf(onHost) });
  const reads = entries.map(async ([name, x]) => {
    if (x instanceof Tensor) taken[name] = { data: await x.data(), shape: x.shape, dtype: x.dtype };
  });
  await Promise.all(reads);
  return taken;
}

export class WorkerRunner implements Runner {
  readonly #channel: Channel;

  private constructor(
    readonly signature: Signature,
    channel: Channel,
    public device: Device,
  ) {
    this.#channel = channel;
  }

  static async load(opening: Promise<Device>, files: Files): Promise<WorkerRunner> {
    const channel = await Channel.open();
    try {
      const [device, module] = await Promise.all([opening, load()]);
      const { kind, options } = device;
      if (options.gpuDevice)
        fail("Model: the device is your own GPUDevice, which cannot be used in a worker");
      const signature = await channel.call(
        "load",
        sendFiles(files).then(([files, streams]) => [{ module, kind, options, files }, streams]),
        files.options,
      );
      return new WorkerRunner(signature, channel, device);
    } catch (error) {
      channel.close();
      throw error;
    }
  }

  /** The worker's own device is replaced there. */
  async recover(): Promise<void> {
    this.device = await this.device.successor();
  }

  async run(inputs: Inputs, options: RunOptions): Promise<Record<string, Tensor>> {
    const { outputs: named = [], out = {}, signal, transfer } = options;
    for (const [name, target] of Object.entries(out)) {
      if (!this.signature.outputs.some((output) => output.name === name))
        fail(`run: out names "${name}", and the model has no output "${name}"`);
      if (!(target instanceof Tensor) || (target.device !== this.device && !this.device.failure))
        fail(`run: out "${name}" must be a Tensor on the model's device`);
    }
    const outputs = named.length > 0 ? [...new Set([...named, ...Object.keys(out)])] : [];
    const sending = take(inputs, transfer).finally(() => this.recover());
    const results = await this.#channel.call(
      "run",
      sending.then((inputs) => [{ inputs, outputs }, buffersOf(inputs)]),
      { signal },
    );
    for (const [name, { dtype, shape }] of Object.entries(out)) {
      const result = results[name];
      if (dtype !== result.dtype || shape.join() !== result.shape.join())
        fail(
          `run: out "${name}" is ${dtype} [${shape.join(", ")}]; it must match the result, ${result.dtype} [${result.shape.join(", ")}]`,
        );
    }
    const tensors = Object.entries(results).map(([name, { data, shape, dtype }]) => {
      const tensor = asarray(data, { shape, dtype, device: this.device });
      if (!Object.hasOwn(out, name)) return [name, tensor];
      make("reshape", tensor, shape, out[name]).dispose();
      tensor.dispose();
      return [name, out[name]];
    });
    return Object.fromEntries(tensors);
  }

  prepare(smallest: Shapes, largest: Shapes): Promise<void> {
    return this.#channel.call("prepare", [[smallest, largest]]);
  }

  explain(shapes: Shapes): Promise<Explanation> {
    return this.#channel.call("explain", [shapes]);
  }

  profile(inputs: Inputs, signal?: AbortSignal): Promise<Timed[]> {
    return this.#channel.call(
      "profile",
      take(inputs).then((arrays) => [arrays, buffersOf(arrays)]),
      { signal },
    );
  }

  adopt(winners: Winners): Promise<Winners> {
    return this.#channel.call("adopt", [winners]);
  }

  findWinners({ shapes, seconds, signal, onProgress }: TuningJob): Promise<Winners> {
    return this.#channel.call("findWinners", [{ shapes, seconds }], { signal, onProgress });
  }

  dispose(): void {
    this.#channel.close();
  }
}
