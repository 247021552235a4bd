// Making, rearranging, indexing and sorting tensors. Each result is a copy.

import { apply, choice, listed, type Operand, type Out, type Sizes } from "./calling.js";
import { Device } from "./device.js";
import type { DType } from "./dtype.js";
import { checkOptions, fail } from "./error.js";
import { callWaiting } from "./runtime.js";
import { type Fields, make, type Shape, Tensor } from "./tensor.js";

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

const alongAxes =
  (name: string) =>
  (x: Tensor, axes?: Sizes, options: Out = {}): Tensor =>
    apply(name, options, [], x, listed(axes));
const withSizes =
  (name: string) =>
  (x: Tensor, sizes: Sizes, options: Out = {}): Tensor =>
    apply(name, options, [], x, listed(sizes));

/** Axis i of the result is axis `axes[i]` of `x`. Without `axes`, their order is reversed. */
export const transpose = alongAxes("transpose");
export const squeeze = alongAxes("squeeze");
export const flip = alongAxes("flip");
/** One size may be -1, to take what remains. */
export const reshape = withSizes("reshape");
export const expandDims = withSizes("expand_dims");
export const broadcastTo = withSizes("broadcast_to");
export const tile = withSizes("tile");

/** Transposes a region of each sample of a batch. `axes`, `begins[i]` and `sizes[i]` leave out the batch axis. */
export function transposeRegions(
  x: Tensor,
  axes: Shape,
  begins: readonly Shape[],
  sizes: readonly Shape[],
  options: Out = {},
): Tensor {
  return apply("transpose_regions", options, [], x, axes, begins, sizes);
}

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

const joining =
  (name: string) =>
  (parts: readonly Tensor[], axis = 0, options: Out = {}): Tensor =>
    apply(name, options, [], parts, axis);
export const concatenate = joining("concatenate");
export const stack = joining("stack");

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

/** Without an axis, it sees `x` as one row. */
export function take(x: Tensor, indices: Tensor, axis?: number, options: Out = {}): Tensor {
  return apply("take", options, [], x, indices, axis);
}

export function takeAlongAxis(x: Tensor, indices: Tensor, axis = -1, options: Out = {}): Tensor {
  return apply("take_along_axis", options, [], x, indices, axis);
}

/** NumPy's put_along_axis, on a copy. Of several values for one place, the last wins. */
export function scatterAlongAxis(
  x: Tensor,
  indices: Tensor,
  values: Operand,
  axis = -1,
  options: Out = {},
): Tensor {
  return apply("scatter_along_axis", options, [], x, indices, values, axis);
}

const sorting =
  (name: string) =>
  (x: Tensor, axis: number | null = -1, options: Out & { descending?: boolean } = {}): Tensor =>
    apply(name, options, ["descending"], x, axis, options.descending ?? false);
export const sort = sorting("sort");
export const argsort = sorting("argsort");

const locating =
  (name: string) =>
  (x: Tensor, axis?: number, options: Out & { keepdims?: boolean } = {}): Tensor =>
    apply(name, options, ["keepdims"], x, axis, options.keepdims ?? false);
export const argmax = locating("argmax");
export const argmin = locating("argmin");

const scanning =
  (name: string) =>
  (x: Tensor, axis?: number, options: Out = {}): Tensor =>
    apply(name, options, [], x, axis);
export const cumsum = scanning("cumsum");
export const cumprod = scanning("cumprod");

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
