// Converts between pixels and elements on the host, as shaders.ts does on a GPU.

import { fail } from "../error.js";
import { type Encoding, GRAY, stridesOf, weightsOf } from "./encoding.js";
import type { Rectangle, Sampling } from "./sampling.js";
import { type BrowserImage, classOf, isPixels, type Pixels } from "./sources.js";

let scratch: OffscreenCanvasRenderingContext2D | undefined;

export function readPixels(source: BrowserImage, { x, y, width, height }: Rectangle): Pixels {
  // One that fails is not kept, since an image of another origin taints it for good.
  const context =
    scratch ?? new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })!;
  scratch = undefined;
  Object.assign(context.canvas, { width, height }); // This also clears it.
  try {
    context.drawImage(source, -x, -y);
    const pixels = context.getImageData(0, 0, width, height);
    scratch = context;
    return pixels;
  } catch (error) {
    fail(`fromImage: the ${classOf(source)} cannot be read: ${(error as Error).message}`);
  }
}

/** For each of `count` results along an axis of `length` pixels, the first pixel that it takes, and the weights from there. */
function tapsOf(length: number, count: number, radius: number) {
  return Array.from({ length: count }, (_, i) => {
    const centre = ((i + 0.5) * length) / count;
    const first = Math.max(Math.floor(centre - radius + 0.5), 0);
    const end = Math.min(Math.ceil(centre + radius - 0.5), length);
    const weights: number[] = [];
    for (let at = first; at < end; ++at) weights.push(1 - Math.abs(at + 0.5 - centre) / radius);
    const total = weights.reduce((sum, weight) => sum + weight);
    return { first, weights: weights.map((weight) => weight / total) };
  });
}

/** Fills `elements`, which round and clamp if they are bytes. */
export function encode(
  source: Pixels | BrowserImage,
  { from, to, background, radii }: Sampling,
  encoding: Encoding,
  elements: Float32Array | Uint8ClampedArray,
): void {
  const { data, width: pitch } = isPixels(source) ? source : readPixels(source, from);
  const corner = isPixels(source) ? from.y * pitch + from.x : 0;
  const columns = tapsOf(from.width, to.width, radii[0]);
  const rows = tapsOf(from.height, to.height, radii[1]);
  const strides = stridesOf(encoding);
  const { width, height, channels } = encoding;
  const line = new Float64Array(4 * width);
  for (let y = 0; y < height; ++y) {
    const row = rows[y - to.y];
    for (let x = 0; x < width; ++x) {
      const column = x >= to.x ? columns[x - to.x] : undefined;
      let red = row && column ? 0 : background;
      let green = red;
      let blue = red;
      let alpha = 0;
      for (let j = 0; row && column && j < row.weights.length; ++j) {
        let at = 4 * (corner + (row.first + j) * pitch + column.first);
        for (let i = 0; i < column.weights.length; ++i) {
          const weight = row.weights[j] * column.weights[i];
          red += weight * data[at++];
          green += weight * data[at++];
          blue += weight * data[at++];
          alpha += weight * data[at++];
        }
      }
      line[4 * x] = red;
      line[4 * x + 1] = green;
      line[4 * x + 2] = blue;
      line[4 * x + 3] = alpha;
    }
    channels.forEach(({ colour, scale, offset }, channel) => {
      const [r, g, b, a] = weightsOf(colour);
      let place = channel * strides.channel + y * width * strides.pixel;
      for (let at = 0; at < line.length; at += 4, place += strides.pixel) {
        const level = r * line[at] + g * line[at + 1] + b * line[at + 2] + a * line[at + 3];
        elements[place] = level * scale + offset;
      }
    });
  }
}

/** With no alpha channel, the image is opaque. */
export function decode(elements: ArrayLike<number>, encoding: Encoding): ImageData {
  if (!globalThis.ImageData)
    fail("toImageData: there is no ImageData here; it needs a page or a worker", "unsupported");
  const image = new ImageData(encoding.width, encoding.height);
  const data = image.data.fill(255);
  const strides = stridesOf(encoding);
  encoding.channels.forEach(({ colour, scale, offset }, channel) => {
    for (const first of colour === GRAY ? [0, 1, 2] : [colour]) {
      let place = channel * strides.channel;
      for (let at = first; at < data.length; at += 4, place += strides.pixel)
        data[at] = (elements[place] - offset) / scale;
    }
  });
  return image;
}
