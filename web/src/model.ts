// Loading and running ONNX models.

import { Device, type DeviceName } from "./device.js";
import { type DType, typesOf } from "./dtype.js";
import { checkOptions, fail } from "./error.js";
import { type FileOptions, loadModel, type Source } from "./loading.js";
import { call, callWaiting } from "./runtime.js";
import { asarray, type Fields, type Shape, Tensor } from "./tensor.js";

export interface ModelOptions extends FileOptions {
  device?: Device | DeviceName;
}

/** What a model declares about an input or an output. A name in `shape` is an open size. */
export interface ValueInfo {
  name: string;
  dtype: DType;
  shape?: (number | string)[];
}

/** What a model's file says about itself. */
export interface ModelMetadata {
  producerName: string;
  producerVersion: string;
  domain: string;
  version?: bigint;
  description: string;
  graphName: string;
  graphDescription: string;
  /** The author's own, ONNX's `metadata_props`. */
  properties: Record<string, string>;
}

export interface RunOptions {
  /** If this names any, the run gives only those and the ones in `out`, and does not do the work that only the others need. */
  outputs?: readonly string[];
  /** Tensors on the model's device to write outputs to, each with its result's type and shape. */
  out?: Record<string, Tensor>;
  /** Once it is aborted, the run rejects with its reason. */
  signal?: AbortSignal;
}

/** One kernel launch, and the ONNX nodes that it covers. */
export interface Dispatch {
  primitive: string;
  variant: string;
  shape: number[];
  nodes: string[];
}

/** What a run does. The peak counts weights, inputs, outputs and working memory. */
export interface Explanation {
  dispatches: Dispatch[];
  weightBytes: number;
  peakBytes: number;
}

/** A tensor, or host data, which by default has the type that the model declares. */
export type Input = Tensor | { data: ArrayBufferView; shape: Shape; dtype?: DType };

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

const forgotten = new FinalizationRegistry<number>((address) => call("free_model", address));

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

/** An ONNX model on a device. */
export class Model implements Disposable {
  readonly inputs: readonly ValueInfo[];
  /** Those with a default, which a run may give or leave out. `inputs` has the others. */
  readonly optionalInputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly metadata: ModelMetadata;
  /** @internal The type of each input, and of each that has an initializer and so may be left out. */
  readonly accepted: Map<string, DType>;
  #address: number;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(
    readonly device: Device,
    [address, inputs, outputs, optionalInputs, metadata]: Loaded,
  ) {
    this.#address = address;
    this.inputs = inputs.map(toValue);
    this.optionalInputs = optionalInputs.map(toValue);
    this.outputs = outputs.map(toValue);
    this.metadata = toMetadata(metadata);
    this.accepted = new Map([...inputs, ...optionalInputs].map(([name, dtype]) => [name, dtype]));
    forgotten.register(this, address, this);
  }

  /** Fails with a list of every node that the device cannot run. */
  static async load(source: Source, options: ModelOptions = {}): Promise<Model> {
    checkOptions("Model", options, ["device", "externalData", "onProgress", "signal"]);
    const { device, ...files } = options;
    return Model.loadOn(device instanceof Device ? device : Device.open(device), source, files);
  }

  /** @internal The download begins while the device opens. */
  static async loadOn(
    opening: Device | Promise<Device>,
    source: Source,
    options: FileOptions,
  ): Promise<Model> {
    const devices = Promise.all([opening, Device.open("cpu")]);
    const loaded = await loadModel<Loaded>(source, devices, options);
    return new Model(await opening, loaded);
  }

  /** The outputs, still on the device. The inputs are taken at once, and runs that overlap go in order. */
  async run(
    inputs: Record<string, Input>,
    options: RunOptions = {},
  ): Promise<Record<string, Tensor>> {
    checkOptions("run", options, ["outputs", "out", "signal"]);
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
      const given = this.outputs.filter(({ name }) => results.has(name));
      return Object.fromEntries(given.map(({ name }) => [name, results.get(name)!]));
    });
  }

  /** Uploads the weights, and plans and compiles for inputs between these shapes, so that the runs to come wait for neither. Each is completed as for `explain`. */
  async prepare(
    smallest: Record<string, Shape> = {},
    largest: Record<string, Shape> = smallest,
  ): Promise<void> {
    await callWaiting("prepare", [
      this.#alive(),
      Object.entries(smallest),
      Object.entries(largest),
    ]);
    const { bridge } = this.device;
    await Promise.all([bridge?.compiled, bridge?.queue.flush()]);
  }

  /** The plan for these input shapes. An open size that no shape gives is taken as 1. */
  async explain(shapes: Record<string, Shape> = {}): Promise<Explanation> {
    const [dispatches, weightBytes, peakBytes] = await callWaiting<
      [DispatchFields[], number, number]
    >("explain", [this.#alive(), Object.entries(shapes)]);
    return { dispatches: dispatches.map(toDispatch), weightBytes, peakBytes };
  }

  /** Runs the model several times, and gives each kernel's time on the device. */
  async profile(inputs: Record<string, Input>): Promise<(Dispatch & { seconds: number })[]> {
    return this.#follow(this.#start("start_timed", inputs), undefined, async (run) => {
      const [dispatches, onHost] = call<[DispatchFields[], number[]]>("times_of", run);
      const kernels = dispatches.map(toDispatch).filter(({ primitive }) => primitive !== "wait");
      const groups = await this.device.bridge?.stopwatch.take();
      const seconds = groups ? meansOf(groups, kernels.length) : onHost;
      return kernels.map((kernel, i) => ({ ...kernel, seconds: seconds[i] }));
    });
  }

  /** Frees the weights, once the runs that have begun are over. */
  dispose(): void {
    if (!this.#address) return;
    forgotten.unregister(this);
    call("free_model", this.#address);
    this.#address = 0;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #alive(): number {
    return this.#address || fail("the model has been disposed");
  }

  #start(kind: "start" | "start_timed", inputs: Record<string, Input>, ...rest: unknown[]): number {
    const made: Tensor[] = [];
    try {
      const tensors = Object.entries(inputs).map(([name, input]) => {
        if (input instanceof Tensor) return [name, input];
        if (!ArrayBuffer.isView(input?.data) || !input.shape)
          fail(`input "${name}" must be a Tensor, or { data, shape } with a typed array`);
        const declared = this.accepted.get(name);
        const { dtype = typesOf(input.data).find((type) => type === declared) } = input;
        const limit = MASK_TYPES.includes(dtype) ? MASK_BYTES : SMALL_BYTES;
        const device = input.data.byteLength <= limit ? Device.host() : this.device;
        made.push(asarray(input.data, { shape: input.shape, dtype, device }));
        return [name, made.at(-1)];
      });
      return call(kind, this.#alive(), tensors, ...rest);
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
