// How a tensor's elements stand for pixels: their layout, their channels and their normalisation.

import type { DType } from "../dtype.js";
import { fail } from "../error.js";

const CHANNELS = ["rgb", "bgr", "rgba", "bgra", "gray"] as const;
const TYPES: readonly DType[] = ["float32", "float16", "uint8"];

/** A float element is `(level / 255 - mean) / std`, and a uint8 one is the level itself. */
export interface PixelOptions {
  /** By default "nchw". */
  layout?: "nchw" | "nhwc";
  /** By default "rgb"; or for a tensor of one or four channels, "gray" or "rgba". */
  channels?: (typeof CHANNELS)[number];
  /** One number, or one for each of the tensor's channels. By default 0. */
  mean?: number | readonly number[];
  /** Likewise. By default 1. */
  std?: number | readonly number[];
}

/** @internal */
export const PIXEL_OPTIONS = ["layout", "channels", "mean", "std"];

/** @internal The colour of a channel that stands for red, green and blue together. */
export const GRAY = 4;

/** @internal An element is `level * scale + offset`. */
export interface Channel {
  /** Its place in an RGBA pixel, or `GRAY`. */
  colour: number;
  scale: number;
  offset: number;
}

/** @internal */
export interface Encoding {
  width: number;
  height: number;
  /** Whether each channel is a plane of its own, as in NCHW. */
  isPlanar: boolean;
  channels: Channel[];
}

/** @internal What each of red, green, blue and alpha adds to a colour. Gray is BT.601's luma. */
export function weightsOf(colour: number): number[] {
  return colour === GRAY ? [0.299, 0.587, 0.114, 0] : [0, 1, 2, 3].map((i) => Number(i === colour));
}

/** @internal In elements. */
export function stridesOf({ width, height, isPlanar, channels }: Encoding) {
  return isPlanar ? { channel: width * height, pixel: 1 } : { channel: 1, pixel: channels.length };
}

/** @internal */
export function shapeOf({ width, height, isPlanar, channels }: Encoding): number[] {
  return isPlanar ? [1, channels.length, height, width] : [1, height, width, channels.length];
}

function isPlanarLayout(operation: string, { layout = "nchw" }: PixelOptions): boolean {
  if (layout !== "nchw" && layout !== "nhwc")
    fail(`${operation}: the layout is "${layout}"; it must be nchw or nhwc`);
  return layout === "nchw";
}

function channelsOf(operation: string, dtype: DType, options: PixelOptions): Channel[] {
  const { channels = "rgb", mean = 0, std = 1 } = options;
  if (!TYPES.includes(dtype))
    fail(`${operation}: the type is ${dtype}; it must be one of ${TYPES.join(", ")}`);
  if (!CHANNELS.includes(channels))
    fail(
      `${operation}: the channels are "${channels}"; they must be one of ${CHANNELS.join(", ")}`,
    );
  if (dtype === "uint8" && (options.mean ?? options.std) !== undefined)
    fail(`${operation}: a mean or a std was given for uint8; they need float32 or float16`);
  const colours = channels === "gray" ? [GRAY] : [...channels].map((c) => "rgba".indexOf(c));
  const perChannel = (name: string, given: number | readonly number[]) => {
    const values = typeof given === "number" ? colours.map(() => given) : given;
    if (values?.length !== colours.length || !values.every(Number.isFinite))
      fail(
        `${operation}: the ${name} is [${String(given)}]; it must be a finite number, or ${colours.length} for ${channels}`,
      );
    return values;
  };
  const [means, stds] = [perChannel("mean", mean), perChannel("std", std)];
  if (stds.includes(0)) fail(`${operation}: the std is [${String(std)}]; it must not be 0`);
  return colours.map((colour, i) => ({
    colour,
    scale: dtype === "uint8" ? 1 : 1 / (255 * stds[i]),
    offset: (0 - means[i]) / stds[i],
  }));
}

/** @internal For a tensor that is to be made. */
export function encodingFor(
  operation: string,
  dtype: DType,
  { width, height }: { width: number; height: number },
  options: PixelOptions,
): Encoding {
  const isPlanar = isPlanarLayout(operation, options);
  return { width, height, isPlanar, channels: channelsOf(operation, dtype, options) };
}

/** @internal For a tensor that is to be shown. */
export function encodingOf(
  operation: string,
  { dtype, shape }: { dtype: DType; shape: readonly number[] },
  options: PixelOptions,
): Encoding {
  const isPlanar = isPlanarLayout(operation, options);
  const axes = shape.length === 4 && shape[0] === 1 ? shape.slice(1) : shape;
  const [depth, height, width] =
    axes.length === 2 ? [1, ...axes] : isPlanar ? axes : [axes[2], axes[0], axes[1]];
  const usual = ({ 1: "gray", 3: "rgb", 4: "rgba" } as const)[depth];
  if (![2, 3].includes(axes.length) || !usual || width * height === 0)
    fail(
      `${operation}: the shape is [${shape.join(", ")}]; it must be that of one image in ${isPlanar ? "nchw" : "nhwc"}, with 1, 3 or 4 channels and some pixels`,
    );
  const channels = channelsOf(operation, dtype, {
    ...options,
    channels: options.channels ?? usual,
  });
  if (channels.length !== depth)
    fail(
      `${operation}: the tensor has ${depth} channels, where ${options.channels} needs ${channels.length}`,
    );
  return { width, height, isPlanar, channels };
}
