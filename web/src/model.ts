// Loading and running ONNX models.

import { Device, type Reopen } from "./device.js";
import type { DType } from "./dtype.js";
import { checkOptions, fail } from "./error.js";
import { LocalRunner } from "./local-runner.js";
import type { Dispatch, Explanation, Input, ModelMetadata } from "./model-types.js";
import type { ModelOptions, RunOptions, TuneOptions, Tuning, ValueInfo } from "./model-types.js";
import { type Runner, typesTaken } from "./runner.js";
import { filesOf, type Source } from "./sources.js";
import { type Shape, Tensor } from "./tensor.js";
import { checkTuning, tuningOf, winnersFor } from "./tuning.js";
import { WorkerRunner } from "./worker/runner.js";

const OPTIONS = ["device", "externalData", "onProgress", "signal", "request", "cache", "worker"];

const forgotten = new FinalizationRegistry<Runner>((runner) => runner.dispose());

function checked(inputs: Record<string, Input>): Record<string, Input> {
  for (const [name, input] of Object.entries(inputs))
    if (!(input instanceof Tensor) && !(ArrayBuffer.isView(input?.data) && input.shape))
      fail(`input "${name}" must be a Tensor, or { data, shape } with a typed array`);
  return inputs;
}

/** An ONNX model on a device. */
export class Model implements Disposable {
  readonly inputs: readonly ValueInfo[];
  /** Those with a default, which a run may give or leave out. `inputs` has the others. */
  readonly optionalInputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly metadata: ModelMetadata;
  /** @internal */
  readonly accepted: Map<string, DType>;
  #runner?: Runner;
  #lastDevice?: Device;

  private constructor(runner: Runner) {
    const { signature } = (this.#runner = runner);
    this.inputs = signature.inputs;
    this.optionalInputs = signature.optionalInputs;
    this.outputs = signature.outputs;
    this.metadata = signature.metadata;
    this.accepted = typesTaken(signature);
    forgotten.register(this, runner, this);
  }

  /** Fails with a list of every node that the device cannot run. */
  static async load(source: Source, options: ModelOptions = {}): Promise<Model> {
    checkOptions("Model", options, [...OPTIONS, "tuning"]);
    const { device, ...rest } = options;
    const opening = device instanceof Device ? Promise.resolve(device) : Device.open(device);
    return Model.loadOn(opening, source, rest);
  }

  /** @internal */
  static async loadOn(
    opening: Promise<Device>,
    source: Source,
    { worker = false, tuning, ...options }: Omit<ModelOptions, "device">,
    reopen?: Reopen,
  ): Promise<Model> {
    opening.catch(() => {}); // A bad source is reported first.
    if (typeof worker !== "boolean")
      fail(`Model: worker is ${String(worker)}; it must be true or false`);
    if (tuning) checkTuning(tuning);
    const runner = await (worker ? WorkerRunner : LocalRunner).load(
      opening,
      filesOf(source, options),
      reopen,
    );
    if (tuning) await runner.adopt(winnersFor(runner.device, tuning));
    return new Model(runner);
  }

  /** Once it is lost, the model's next call loads it again on a new one, which this then gives. */
  get device(): Device {
    return this.#runner?.device ?? this.#lastDevice!;
  }

  /** @internal */
  recover(): Promise<unknown> {
    return this.#alive().recover();
  }

  /** The outputs, still on the device. The inputs are taken at once, and runs that overlap go in order. */
  async run(
    inputs: Record<string, Input>,
    options: RunOptions = {},
  ): Promise<Record<string, Tensor>> {
    checkOptions("run", options, ["outputs", "out", "signal", "transfer"]);
    return this.#alive().run(checked(inputs), options);
  }

  /** Uploads the weights, and plans and compiles for inputs between these shapes, so that the runs to come wait for neither. Each is completed as for `explain`. */
  async prepare(
    smallest: Record<string, Shape> = {},
    largest: Record<string, Shape> = smallest,
  ): Promise<void> {
    return this.#alive().prepare(smallest, largest);
  }

  /** The plan for these input shapes. An open size that no shape gives is taken as 1. */
  async explain(shapes: Record<string, Shape> = {}): Promise<Explanation> {
    return this.#alive().explain(shapes);
  }

  /** Runs the model several times, and gives each kernel's time on the device. */
  async profile(
    inputs: Record<string, Input>,
    options: Pick<RunOptions, "signal"> = {},
  ): Promise<(Dispatch & { seconds: number })[]> {
    checkOptions("profile", options, ["signal"]);
    return this.#alive().profile(checked(inputs), options.signal);
  }

  /** Times the variants of its kernels on this device, and uses the fastest from then on. The result has every winner so far, to store and give to `load`. */
  async tune(options: TuneOptions = {}): Promise<Tuning> {
    checkOptions("tune", options, ["shapes", "seconds", "onProgress", "signal"]);
    const { shapes = {}, seconds = 10 } = options;
    if (!(seconds > 0)) fail(`tune: seconds is ${seconds}; it must be more than 0`);
    const found = await this.#alive().findWinners({ ...options, shapes, seconds });
    const winners = await this.#alive().adopt(found);
    return tuningOf(this.device, winners);
  }

  /** Frees the weights, and ends its worker if it has one, once the runs that have begun are over or aborted. */
  dispose(): void {
    forgotten.unregister(this);
    this.#lastDevice = this.device;
    this.#runner?.dispose();
    this.#runner = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #alive(): Runner {
    return this.#runner ?? fail("the model has been disposed");
  }
}
