// What stands behind a Model, in this thread or in a worker. Model has checked the arguments.

import type { Device } from "./device.js";
import type { DType } from "./dtype.js";
import type { Dispatch, Explanation, Input, ModelMetadata } from "./model-types.js";
import type { RunOptions, TuneOptions, Tuning, ValueInfo } from "./model-types.js";
import type { Shape, Tensor } from "./tensor.js";

export type Inputs = Record<string, Input>;
export type Shapes = Record<string, Shape>;
export type Timed = Dispatch & { seconds: number };

export type Winners = Tuning["winners"];
export type TuningJob = TuneOptions & { shapes: Shapes; seconds: number };

export interface Signature {
  inputs: ValueInfo[];
  optionalInputs: ValueInfo[];
  outputs: ValueInfo[];
  metadata: ModelMetadata;
}

export interface Runner {
  readonly signature: Signature;
  /** If it has been lost, the next call takes a new one. */
  readonly device: Device;
  /** Does that now. */
  recover(): Promise<unknown>;
  run(inputs: Inputs, options: RunOptions): Promise<Record<string, Tensor>>;
  prepare(smallest: Shapes, largest: Shapes): Promise<void>;
  explain(shapes: Shapes): Promise<Explanation>;
  profile(inputs: Inputs, signal?: AbortSignal): Promise<Timed[]>;
  /** It adds these, and gives all that the model then follows. */
  adopt(winners: Winners): Promise<Winners>;
  findWinners(job: TuningJob): Promise<Winners>;
  /** It is called once, and nothing is called after it. */
  dispose(): void;
}

/** The type of each input, and of each that has an initializer and so may be left out. */
export function typesTaken({ inputs, optionalInputs }: Signature): Map<string, DType> {
  return new Map([...inputs, ...optionalInputs].map(({ name, dtype }) => [name, dtype]));
}
