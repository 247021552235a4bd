// Images to tensors and back. On a GPU, no pixel passes through the host.

import { Device } from "../device.js";
import { checkOptions, fail } from "../error.js";
import type { Global } from "../globals.js";
import { asarray, make, Tensor } from "../tensor.js";
import { type Encoding, encodingFor, encodingOf, shapeOf } from "./encoding.js";
import { PIXEL_OPTIONS, type PixelOptions } from "./encoding.js";
import { decode, encode } from "./on-cpu.js";
import { SAMPLING_OPTIONS, samplingOf, type SamplingOptions } from "./sampling.js";
import { type Canvas, type GpuTexture, type ImageSource } from "./sources.js";
import { classOf, isCanvas, isTexture, sizeOf } from "./sources.js";

export type { PixelOptions } from "./encoding.js";
export type { ImageSource } from "./sources.js";

export interface ImageOptions extends PixelOptions, SamplingOptions {
  /** By default float32. */
  dtype?: "float32" | "float16" | "uint8";
  device?: Device;
}

/** A batch of one image: cropped, resized, laid out and normalised by one kernel. The source is taken at once, unless it is a texture. */
export function fromImage(source: ImageSource, options: ImageOptions = {}): Tensor {
  checkOptions("fromImage", options, [...SAMPLING_OPTIONS, ...PIXEL_OPTIONS, "dtype", "device"]);
  const { dtype = "float32" } = options;
  const device = Device.chosen("fromImage", options.device);
  const sampling = samplingOf(sizeOf(source), options);
  const encoding = encodingFor("fromImage", dtype, sampling, options);
  const shape = shapeOf(encoding);
  const tensor = make("empty", dtype, shape, device.address);
  try {
    if (device.bridge) {
      device.bridge.images.encode(source, sampling, { buffer: tensor.buffer, dtype, encoding });
      return tensor;
    }
    if (isTexture(source)) fail("fromImage: the device is cpu; for a texture it must be webgpu");
    const elements = new (dtype === "uint8" ? Uint8ClampedArray : Float32Array)(tensor.size);
    encode(source, sampling, encoding, elements);
    const made = asarray(elements, { shape, device });
    make("astype", made, dtype, tensor).dispose();
    made.dispose();
    return tensor;
  } catch (error) {
    tensor.dispose();
    throw error;
  }
}

function checked(operation: string, x: Tensor, options: PixelOptions): Encoding {
  checkOptions(operation, options, PIXEL_OPTIONS);
  if (!(x instanceof Tensor))
    fail(`${operation}: the image is a ${classOf(x)}; it must be a Tensor`);
  return encodingOf(operation, x, options);
}

/** Reads one image back from its device. */
export async function toImageData(
  x: Tensor,
  options: PixelOptions = {},
): Promise<Global<"ImageData">> {
  const encoding = checked("toImageData", x, options);
  const held = x.dtype === "float16" ? make("astype", x, "float32", null) : make("share", x);
  const elements = await held.data().finally(() => held.dispose());
  return decode(elements as Float32Array | Uint8Array, encoding);
}

/** Draws one image on a canvas, which takes its size, or on a texture of its size. It settles once the work has been submitted. */
export async function draw(
  x: Tensor,
  target: Canvas | GpuTexture,
  options: PixelOptions = {},
): Promise<void> {
  const encoding = checked("draw", x, options);
  if (!isCanvas(target) && !isTexture(target))
    fail(`draw: the target is a ${classOf(target)}; it must be a canvas or a GPUTexture`);
  const { bridge } = x.device;
  if (!bridge) {
    if (isTexture(target)) fail("draw: the tensor is on cpu; for a texture it must be on webgpu");
    const context =
      (target as OffscreenCanvas).getContext("2d") ??
      fail("draw: the canvas has a context of another kind; a tensor on cpu needs a 2d one");
    const image = await toImageData(x, options);
    if (target.width !== image.width || target.height !== image.height)
      Object.assign(target, { width: image.width, height: image.height });
    return context.putImageData(image, 0, 0);
  }
  const plain = x.startsBuffer ? make("share", x) : make("reshape", x, x.shape, null);
  try {
    const elements = { buffer: plain.buffer, dtype: x.dtype, encoding };
    if (isTexture(target)) bridge.images.drawOnTexture(elements, target);
    else bridge.images.drawOnCanvas(elements, target);
    await Promise.all([bridge.queue.flush(), plain.check()]);
  } finally {
    plain.dispose();
  }
}
