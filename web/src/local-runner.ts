// Runs a model in this thread's module.

import { Device } from "./device.js";
import { type DType, typesOf } from "./dtype.js";
import { loadModel } from "./loading.js";
import type { Dispatch, Explanation, ModelMetadata, RunOptions, ValueInfo } from "./model-types.js";
import {
  type Inputs,
  type Runner,
  type Shapes,
  type Signature,
  type Timed,
  typesTaken,
} from "./runner.js";
import { call, callWaiting } from "./runtime.js";
import type { Files } from "./sources.js";
import { asarray, type Fields, Tensor } from "./tensor.js";

type ValueFields = [string, DType, (number | string)[] | undefined];
type DispatchFields = [string, string, number[], string[]];
type MetadataFields = [string, string, string, string, string, string, string, [string, string][]];
type Loaded = [number, ValueFields[], ValueFields[], ValueFields[], MetadataFields];

// An input that may decide a shape stays on the host until the device needs it, and so can be read
// with no wait. That is any small one, and a mask of up to 131,072 positions.
const SMALL_BYTES = 4096;
const MASK_BYTES = 2 ** 20;
const MASK_TYPES: readonly unknown[] = ["int64", "int32", "bool"];

// A run that can be aborted lets the page's other tasks in this often.
const REST_MILLISECONDS = 50;

const rest = () => new Promise((resolve) => setTimeout(resolve));

const toValue = ([name, dtype, shape]: ValueFields): ValueInfo => ({ name, dtype, shape });
const toDispatch = ([primitive, variant, shape, nodes]: DispatchFields): Dispatch => ({
  primitive,
  variant,
  shape,
  nodes,
});

function toMetadata(fields: MetadataFields): ModelMetadata {
  const [producerName, producerVersion, domain, version, description, ...rest] = fields;
  const [graphName, graphDescription, properties] = rest;
  return {
    ...{ producerName, producerVersion, domain, description, graphName, graphDescription },
    version: version ? BigInt(version) : undefined,
    properties: Object.fromEntries(properties),
  };
}

export class LocalRunner implements Runner {
  readonly signature: Signature;
  readonly #types: Map<string, DType>;
  readonly #address: number;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(
    readonly device: Device,
    [address, inputs, outputs, optionalInputs, metadata]: Loaded,
  ) {
    this.#address = address;
    this.signature = {
      inputs: inputs.map(toValue),
      optionalInputs: optionalInputs.map(toValue),
      outputs: outputs.map(toValue),
      metadata: toMetadata(metadata),
    };
    this.#types = typesTaken(this.signature);
  }

  /** The download begins while the device opens. */
  static async load(opening: Promise<Device>, files: Files): Promise<LocalRunner> {
    const loaded = await loadModel<Loaded>(files, Promise.all([opening, Device.open("cpu")]));
    return new LocalRunner(await opening, loaded);
  }

  async run(inputs: Inputs, options: RunOptions): Promise<Record<string, Tensor>> {
    const { outputs = [], signal } = options;
    const out = new Map(Object.entries(options.out ?? {}));
    return this.#follow(this.#start("start", inputs, outputs, [...out]), signal, (run) => {
      const results = new Map(
        call<[string, Fields][]>("outputs_of", run).map(([name, fields]) => [
          name,
          new Tensor(fields),
        ]),
      );
      for (const [name, target] of out) {
        results.get(name)!.dispose();
        results.set(name, target);
      }
      const given = this.signature.outputs.filter(({ name }) => results.has(name));
      return Object.fromEntries(given.map(({ name }) => [name, results.get(name)!]));
    });
  }

  async prepare(smallest: Shapes, largest: Shapes): Promise<void> {
    await callWaiting("prepare", [
      this.#address,
      Object.entries(smallest),
      Object.entries(largest),
    ]);
    const { bridge } = this.device;
    await Promise.all([bridge?.compiled, bridge?.queue.flush()]);
  }

  async explain(shapes: Shapes): Promise<Explanation> {
    const [dispatches, weightBytes, peakBytes] = await callWaiting<
      [DispatchFields[], number, number]
    >("explain", [this.#address, Object.entries(shapes)]);
    return { dispatches: dispatches.map(toDispatch), weightBytes, peakBytes };
  }

  async profile(inputs: Inputs, signal?: AbortSignal): Promise<Timed[]> {
    return this.#follow(this.#start("start_timed", inputs), signal, async (run) => {
      const [dispatches, onHost] = call<[DispatchFields[], number[]]>("times_of", run);
      const kernels = dispatches.map(toDispatch).filter(({ primitive }) => primitive !== "wait");
      const groups = await this.device.bridge?.stopwatch.take();
      const seconds = groups ? meansOf(groups, kernels.length) : onHost;
      return kernels.map((kernel, i) => ({ ...kernel, seconds: seconds[i] }));
    });
  }

  dispose(): void {
    call("free_model", this.#address);
  }

  #start(kind: "start" | "start_timed", inputs: Inputs, ...rest: unknown[]): number {
    const made: Tensor[] = [];
    try {
      const tensors = Object.entries(inputs).map(([name, input]) => {
        if (input instanceof Tensor) return [name, input];
        const declared = this.#types.get(name);
        const { dtype = typesOf(input.data).find((type) => type === declared) } = input;
        const limit = MASK_TYPES.includes(dtype) ? MASK_BYTES : SMALL_BYTES;
        const device = input.data.byteLength <= limit ? Device.host() : this.device;
        made.push(asarray(input.data, { shape: input.shape, dtype, device }));
        return [name, made.at(-1)];
      });
      return call(kind, this.#address, tensors, ...rest);
    } finally {
      for (const tensor of made) tensor.dispose();
    }
  }

  /** The kernels that other lengths will need. A software adapter would take its cores from the run. */
  #compileAhead(): void {
    const { address, bridge, software } = this.device;
    if (bridge && !software && call<number>("has_work_ahead", address))
      void bridge.compileAhead(() => call<number>("compile_ahead", address));
  }

  #follow<Result>(
    run: number,
    signal: AbortSignal | undefined,
    finish: (run: number) => Result | Promise<Result>,
  ): Promise<Result> {
    const queue = this.device.bridge?.queue;
    const result = this.#last.then(async () => {
      try {
        let rested = performance.now();
        for (let isGoing: unknown = true; isGoing; ) {
          if (signal && performance.now() - rested > REST_MILLISECONDS) {
            await rest();
            rested = performance.now();
          }
          signal?.throwIfAborted();
          if (queue?.failure) throw queue.failure;
          isGoing = callWaiting("advance", [run]);
          if (isGoing instanceof Promise) isGoing = await isGoing;
        }
        // The CPU's work holds up the timer of a signal.
        if (signal && performance.now() - rested > REST_MILLISECONDS) await rest();
        signal?.throwIfAborted();
        this.#compileAhead();
        return await finish(run);
      } finally {
        call("free_run", run);
      }
    });
    this.#last = result.then(
      () => {},
      () => {},
    );
    return result;
  }
}

/** Each segment of a run is timed for the same number of rounds. A browser coarsens the times, so these are means. */
function meansOf(groups: number[][], count: number): number[] {
  const rounds = groups.flat().length / count;
  return groups.flatMap((group, first) => {
    if (first % rounds !== 0) return [];
    return group.map(
      (_, i) =>
        groups.slice(first, first + rounds).reduce((sum, round) => sum + round[i], 0) / rounds,
    );
  });
}
