// Which pixels of an image are taken, and where in the tensor they go.

import { fail } from "../error.js";

/** In whole pixels, from the top left. */
export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface SamplingOptions {
  /** By default the whole image. */
  crop?: Rectangle;
  /** The tensor's size, by default the crop's. Given one of the two, the other keeps the proportions. */
  width?: number;
  height?: number;
  /** As in CSS: "fill" stretches, "cover" takes the middle, and "contain" adds margins. By default "fill". */
  fit?: "fill" | "cover" | "contain";
  /** The gray level of the margins, from 0 to 255. By default 0. Their alpha is 0. */
  background?: number;
  /** Widens the bilinear filter when shrinking, as Pillow does. */
  antialias?: boolean;
}

/** @internal */
export const SAMPLING_OPTIONS = ["crop", "width", "height", "fit", "background", "antialias"];

/** @internal `from` of the image is scaled to `to` of a tensor of this width and height. */
export interface Sampling {
  width: number;
  height: number;
  from: Rectangle;
  to: Rectangle;
  background: number;
  /** Half the width of the triangle filter along x and y, in the image's pixels. */
  radii: [number, number];
}

type Size = { width: number; height: number };

const scaled = (length: number, factor: number) => Math.max(1, Math.round(length * factor));

/** The largest rectangle in the middle of `outer` that has the proportions of `shape`. */
function inscribed(shape: Size, outer: Rectangle): Rectangle {
  const factor = Math.min(outer.width / shape.width, outer.height / shape.height);
  const [width, height] = [scaled(shape.width, factor), scaled(shape.height, factor)];
  const x = outer.x + Math.floor((outer.width - width) / 2);
  return { x, y: outer.y + Math.floor((outer.height - height) / 2), width, height };
}

function checkedCrop(image: Size, crop: Rectangle = { x: 0, y: 0, ...image }): Rectangle {
  const { x, y, width, height } = crop;
  const isWhole = [x, y, width - 1, height - 1].every((n) => Number.isInteger(n) && n >= 0);
  if (!isWhole || x + width > image.width || y + height > image.height)
    fail(
      `fromImage: the crop is ${width}×${height} at (${x}, ${y}); it must be whole pixels inside the ${image.width}×${image.height} image`,
    );
  return { x, y, width, height };
}

/** @internal */
export function samplingOf(image: Size, options: SamplingOptions): Sampling {
  const { fit = "fill", background = 0, antialias = false } = options;
  const crop = checkedCrop(image, options.crop);
  for (const name of ["width", "height"] as const) {
    const { [name]: given = 1 } = options;
    if (!Number.isInteger(given) || given < 1)
      fail(`fromImage: the ${name} is ${given}; it must be a whole number above 0`);
  }
  if (!["fill", "cover", "contain"].includes(fit))
    fail(`fromImage: the fit is "${fit}"; it must be fill, cover or contain`);
  if (typeof background !== "number" || !(background >= 0 && background <= 255))
    fail(`fromImage: the background is ${String(background)}; it must be a number from 0 to 255`);
  const { width = scaled(crop.width, (options.height ?? crop.height) / crop.height) } = options;
  const { height = scaled(crop.height, width / crop.width) } = options;
  const whole = { x: 0, y: 0, width, height };
  const from = fit === "cover" ? inscribed(whole, crop) : crop;
  const to = fit === "contain" ? inscribed(crop, whole) : whole;
  const radius = (side: keyof Size) => (antialias ? Math.max(from[side] / to[side], 1) : 1);
  return { width, height, from, to, background, radii: [radius("width"), radius("height")] };
}
