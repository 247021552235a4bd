// Runs a model in this thread's module, and loads it again when its device has been lost.

import { Device, type Reopen } from "./device.js";
import { type DType, typesOf } from "./dtype.js";
import { loadModel } from "./loading.js";
import type { Dispatch, Explanation, ModelMetadata, RunOptions, ValueInfo } from "./model-types.js";
import {
  type Inputs,
  type Runner,
  type Shapes,
  type Signature,
  type Timed,
  type TuningJob,
  type Winners,
  typesTaken,
} from "./runner.js";
import { call, callWaiting } from "./runtime.js";
import type { Files } from "./sources.js";
import { asarray, type Fields, make, Tensor } from "./tensor.js";
import { findWinners } from "./tuning.js";

type ValueFields = [string, DType, (number | string)[] | undefined];
type DispatchFields = [string, string, number[], string[]];
type MetadataFields = [string, string, string, string, string, string, string, [string, string][]];
type Loaded = [number, ValueFields[], ValueFields[], ValueFields[], MetadataFields];
/** A run, or what starts it once the model has come back. Host data waits for that on the host. */
type Started = number | ((signal?: AbortSignal) => Promise<number>);

// An input that may decide a shape stays on the host until the device needs it, and so can be read
// with no wait. That is any small one, and a mask of up to 131,072 positions.
const SMALL_BYTES = 4096;
const MASK_BYTES = 2 ** 20;
const MASK_TYPES: readonly unknown[] = ["int64", "int32", "bool"];

// A run that can be aborted lets the page's other tasks in this often.
const REST_MILLISECONDS = 50;

const rest = () => new Promise((resolve) => setTimeout(resolve));
const release = (tensors: Tensor[]) => tensors.forEach((tensor) => tensor.dispose());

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
  readonly #files: Files;
  readonly #reopen?: Reopen;
  #address: number;
  #last: Promise<unknown> = Promise.resolve();
  #unfinished = 0;
  readonly #winners: Winners = {};

  private constructor(
    public device: Device,
    [[address, inputs, outputs, optionalInputs, metadata], files]: [Loaded, Files],
    reopen?: Reopen,
  ) {
    this.#files = files;
    this.#reopen = reopen;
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
  static async load(opening: Promise<Device>, files: Files, reopen?: Reopen): Promise<LocalRunner> {
    const loaded = await loadModel<Loaded>(files, Promise.all([opening, Device.open("cpu")]));
    return new LocalRunner(await opening, loaded, reopen);
  }

  recover(): Promise<void> {
    return this.#inTurn(() => this.#reload());
  }

  async run(inputs: Inputs, options: RunOptions): Promise<Record<string, Tensor>> {
    const { outputs = [], signal } = options;
    const out = new Map(Object.entries(options.out ?? {}));
    return this.#follow(this.#start("start", inputs, [...outputs], [...out]), signal, (run) => {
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
    await this.#plan("prepare", smallest, largest);
    const { bridge } = this.device;
    await Promise.all([bridge?.compiled, bridge?.queue.flush()]);
  }

  async explain(shapes: Shapes): Promise<Explanation> {
    const [dispatches, weightBytes, peakBytes] = await this.#plan<
      [DispatchFields[], number, number]
    >("explain", shapes);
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

  adopt(winners: Winners): Promise<Winners> {
    return this.#inTurn(async () => {
      await this.#reload();
      call("add_tuned", this.#address, Object.entries(winners));
      return { ...Object.assign(this.#winners, winners) };
    });
  }

  findWinners(job: TuningJob): Promise<Winners> {
    return this.#inTurn(async () => {
      await this.#reload(job.signal);
      const given = [this.#address, Object.entries(job.shapes)];
      return findWinners(await callWaiting<number>("begin_tuning", given), this.device, job);
    });
  }

  dispose(): void {
    if (this.#unfinished > 0) void this.#last.then(() => this.#free());
    else this.#free();
  }

  #free(): void {
    call("free_model", this.#address);
    this.#address = 0;
  }

  /** If it fails, the next call tries again. */
  async #reload(signal?: AbortSignal): Promise<void> {
    if (!this.device.failure) return;
    this.#free();
    const device = await this.device.successor(this.#reopen);
    const files = { ...this.#files, options: { signal } };
    [[this.#address]] = await loadModel<Loaded>(files, Promise.all([device, Device.host()]));
    call("add_tuned", this.#address, Object.entries(this.#winners));
    this.device = device;
  }

  #plan<Result>(name: string, ...shapes: Shapes[]): Promise<Result> {
    const given = shapes.map(Object.entries);
    return this.#inTurn(async () => {
      await this.#reload();
      return callWaiting<Result>(name, [this.#address, ...given]);
    });
  }

  /** Takes the inputs. On a lost device they wait, host data on the host, for the model to come back. */
  #start(kind: "start" | "start_timed", inputs: Inputs, ...rest: unknown[]): Started {
    const { failure } = this.device;
    const made: Tensor[] = [];
    try {
      const tensors = Object.entries(inputs).map(([name, input]) => {
        if (input instanceof Tensor) {
          if (!failure) return [name, input];
          made.push(make("share", input));
        } else {
          const declared = this.#types.get(name);
          const { dtype = typesOf(input.data).find((type) => type === declared) } = input;
          const limit = MASK_TYPES.includes(dtype) ? MASK_BYTES : SMALL_BYTES;
          const device = failure || input.data.byteLength <= limit ? Device.host() : this.device;
          made.push(asarray(input.data, { shape: input.shape, dtype, device }));
        }
        return [name, made.at(-1)];
      });
      const start = () => call<number>(kind, this.#address, tensors, ...rest);
      if (!failure) return start();
      const waiting = made.splice(0);
      return (signal) =>
        this.#reload(signal)
          .then(start)
          .finally(() => release(waiting));
    } finally {
      release(made);
    }
  }

  #follow<Result>(
    started: Started,
    signal: AbortSignal | undefined,
    finish: (run: number) => Result | Promise<Result>,
  ): Promise<Result> {
    const { device } = this;
    return this.#inTurn(async () => {
      const run = typeof started === "number" ? started : await started(signal);
      const home = run === started ? device : this.device;
      try {
        let rested = performance.now();
        for (let isGoing: unknown = true; isGoing; ) {
          if (signal && performance.now() - rested > REST_MILLISECONDS) {
            await rest();
            rested = performance.now();
          }
          signal?.throwIfAborted();
          if (home.failure) throw home.failure;
          isGoing = callWaiting("advance", [run]);
          if (isGoing instanceof Promise) isGoing = await isGoing;
        }
        // The CPU's work holds up the timer of a signal.
        if (signal && performance.now() - rested > REST_MILLISECONDS) await rest();
        signal?.throwIfAborted();
        this.device.compileAhead();
        return await finish(run);
      } finally {
        call("free_run", run);
      }
    });
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    ++this.#unfinished;
    const result = this.#last.then(work).finally(() => --this.#unfinished);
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
