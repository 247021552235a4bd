// The things that hold an image, and their sizes.

import { fail } from "../error.js";
import type { Global } from "../globals.js";

/** Rows of RGBA bytes. An ImageData is one. */
export interface Pixels {
  readonly data: Uint8ClampedArray | Uint8Array;
  readonly width: number;
  readonly height: number;
}

export type Canvas = Global<"HTMLCanvasElement", never> | Global<"OffscreenCanvas", never>;
export type GpuTexture = Global<"GPUTexture", never>;

/** What only the browser can read. */
export type BrowserImage =
  | Canvas
  | Global<"ImageBitmap", never>
  | Global<"VideoFrame", never>
  | Global<"HTMLImageElement", never>
  | Global<"HTMLVideoElement", never>;

export type ImageSource = Pixels | BrowserImage | GpuTexture;

/** @internal It goes by name, to serve other frames' objects too. */
export const classOf = (value: unknown) => Object.prototype.toString.call(value).slice(8, -1);

/** @internal */
export const isPixels = (source: ImageSource): source is Pixels =>
  ArrayBuffer.isView((source as Pixels)?.data);

/** @internal Dawn's objects in Node have no class name. */
export const isTexture = (value: unknown): value is GPUTexture =>
  typeof (value as GPUTexture)?.createView === "function";

/** @internal */
export const isCanvas = (value: unknown): value is Canvas =>
  ["HTMLCanvasElement", "OffscreenCanvas"].includes(classOf(value));

// HTMLMediaElement's, which a worker lacks.
const HAVE_CURRENT_DATA = 2;

function sidesOf(source: ImageSource): [number, number] {
  if (isPixels(source)) {
    const { data, width, height } = source;
    if (!classOf(data).startsWith("Uint8") || data.length !== 4 * width * height)
      fail(
        `fromImage: the data is a ${classOf(data)} of ${data.length}; ${width}×${height} pixels need ${4 * width * height} bytes of RGBA`,
      );
    return [width, height];
  }
  if (isTexture(source) || isCanvas(source)) return [source.width, source.height];
  const any = source as ImageBitmap & VideoFrame & HTMLImageElement & HTMLVideoElement;
  switch (classOf(source)) {
    case "ImageBitmap":
      return [any.width, any.height];
    case "VideoFrame":
      return [any.displayWidth, any.displayHeight];
    case "HTMLImageElement":
      return any.complete ? [any.naturalWidth, any.naturalHeight] : [0, 0];
    case "HTMLVideoElement":
      return any.readyState >= HAVE_CURRENT_DATA ? [any.videoWidth, any.videoHeight] : [0, 0];
  }
  fail(
    `fromImage: the source is a ${classOf(source)}; it must be an ImageBitmap, ImageData, VideoFrame, GPUTexture, or an image, a video or a canvas`,
  );
}

/** @internal */
export function sizeOf(source: ImageSource): { width: number; height: number } {
  const [width, height] = sidesOf(source);
  if (!(width > 0 && height > 0))
    fail(`fromImage: the ${classOf(source)} has no pixels; it must have loaded, and not be closed`);
  return { width, height };
}
