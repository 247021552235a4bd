// The operations that do more than pass their arguments on. generated.ts has all the others.

import { apply, choice, listed, type Operand, type Out, type Sizes } from "./calling.js";
import { Device } from "./device.js";
import type { DType } from "./dtype.js";
import { checkOptions, fail } from "./error.js";
import { conv, type groupNorm, type matmul, type maxPool, reshape } from "./generated.js";
import { callWaiting } from "./runtime.js";
import { type Fields, make, Tensor } from "./tensor.js";

export interface FillOptions {
  /** By default float32. */
  dtype?: DType;
  device?: Device;
}

export function full(shape: Sizes, value: Operand, options: FillOptions = {}): Tensor {
  checkOptions("full", options, ["dtype", "device"]);
  return make(
    "full",
    listed(shape),
    value,
    options.dtype ?? "float32",
    Device.chosen("full", options.device).address,
  );
}

export const zeros = (shape: Sizes, options?: FillOptions): Tensor => full(shape, 0, options);
export const ones = (shape: Sizes, options?: FillOptions): Tensor => full(shape, 1, options);

const PAD_MODES = ["constant", "edge", "reflect", "wrap"] as const;

/** Widens each axis by [before, after]. */
export function pad(
  x: Tensor,
  widths: readonly (readonly [number, number])[],
  options: Out & { mode?: (typeof PAD_MODES)[number]; value?: Operand } = {},
): Tensor {
  const [before, after] = [0, 1].map((side) => widths.map((pair) => pair[side]));
  return apply(
    "pad",
    options,
    ["mode", "value"],
    x,
    before,
    after,
    choice("mode", options.mode ?? "constant", PAD_MODES),
    options.value ?? 0,
  );
}

/** As Python's start:stop:step, where null is an open end. */
export type Range = readonly [start?: number | null, stop?: number | null, step?: number];

/** A range for each of the first axes. */
export function slice(x: Tensor, ranges: readonly Range[], options: Out = {}): Tensor {
  return apply(
    "slice",
    options,
    [],
    x,
    ranges.map(([start, stop, step = 1]) => [start, stop, step]),
  );
}

/** Into this many equal parts, or at these positions. */
export function split(x: Tensor, sections: Sizes, axis = 0): Tensor[] {
  const size =
    x.shape.at(axis) ??
    fail(`split: axis ${axis} is out of range for shape [${x.shape.join(", ")}]`);
  if (
    typeof sections === "number" &&
    !(sections >= 1 && Number.isInteger(sections) && size % sections === 0)
  )
    fail(`split: ${sections} parts must divide the size of the axis, ${size}`);
  const cuts =
    typeof sections === "number"
      ? Array.from({ length: sections - 1 }, (_, i) => ((i + 1) * size) / sections)
      : sections;
  const before = x.shape.slice(0, axis).map((): Range => []);
  return [0, ...cuts].map((start, i) => slice(x, [...before, [start, cuts[i]]]));
}

// These wait for the device, to learn the size of the result. They work on a copy, since `x` may change meanwhile.
const counting =
  (name: string) =>
  async (x: Tensor): Promise<Tensor> => {
    const held = reshape(x, x.shape);
    try {
      return new Tensor(await callWaiting<Fields>(name, [held, null]));
    } finally {
      held.dispose();
    }
  };
export const argwhere = counting("argwhere");
export const unique = counting("unique");

export const conv2d = conv;

export type NormOptions = NonNullable<Parameters<typeof groupNorm>[2]>;
/** Both are applied inside the kernel. */
export type ProductOptions = NonNullable<Parameters<typeof matmul>[2]>;
/** Each has one number for all spatial axes, or one for each. The padding may also list those before and then those after. */
export type WindowOptions = NonNullable<Parameters<typeof maxPool>[2]>;
