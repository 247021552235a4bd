// onnxruntime-web's conversions between images and host tensors. They need no device.

import { fail } from "../error.js";
import { type Channel, shapeOf } from "../images/encoding.js";
import { decode, encode } from "../images/on-cpu.js";
import { samplingOf } from "../images/sampling.js";
import { type BrowserImage, type Pixels, sizeOf } from "../images/sources.js";
import type {
  ImageFormat,
  OptionsNormalizationParameters,
  TensorFromImageDataOptions,
  TensorToImageDataOptions,
} from "./image-types.js";

/** Its numbers go by colour, whatever the order of the channels. */
function channelsOf(
  format: ImageFormat,
  { norm = {} }: OptionsNormalizationParameters,
  offsetOf: (bias: number, mean: number) => number,
): Channel[] {
  if (!["RGB", "RGBA", "BGR", "RBG"].includes(format))
    fail(`Tensor: the format is "${format}"; it must be RGB, RGBA, BGR or RBG`);
  return [...format].map((letter) => {
    const colour = "RGBA".indexOf(letter);
    const of = (given: number | readonly number[] | undefined, otherwise: number) =>
      (typeof given === "number" ? given : given?.[colour]) ?? otherwise;
    const mean = of(norm.mean, 255);
    return { colour, scale: 1 / mean, offset: offsetOf(of(norm.bias, 0), mean) };
  });
}

async function fetchImage(url: string): Promise<Blob> {
  const response = await fetch(url);
  if (!response.ok) fail(`cannot fetch ${url}: the server answered ${response.status}`, "file");
  return response.blob();
}

/** uint8 elements are the pixels as they are. */
export async function fromImage(
  source: Pixels | BrowserImage | Blob | string,
  options: TensorFromImageDataOptions,
): Promise<[data: Float32Array | Uint8ClampedArray, dims: number[]]> {
  if (typeof source === "string") return fromImage(await fetchImage(source), options);
  if (source instanceof Blob) {
    const bitmap = await createImageBitmap(source);
    return fromImage(bitmap, options).finally(() => bitmap.close());
  }
  const { tensorFormat = "RGB", tensorLayout = "NCHW", dataType = "float32" } = options;
  const size = sizeOf(source);
  const { resizedWidth: width = size.width, resizedHeight: height = size.height } = options;
  const sampling = samplingOf(size, { width, height });
  const norm = dataType === "uint8" ? { norm: { mean: 1 } } : options;
  const channels = channelsOf(tensorFormat, norm, (bias, mean) => bias / mean);
  const encoding = { width, height, isPlanar: tensorLayout !== "NHWC", channels };
  const Holder = dataType === "uint8" ? Uint8ClampedArray : Float32Array;
  const values = new Holder(width * height * channels.length);
  encode(source, sampling, encoding, values);
  return [values, shapeOf(encoding)];
}

/** As in onnxruntime-web, a pixel is `(element - bias) * mean`. */
export function toImageData(
  values: ArrayLike<number>,
  dims: readonly number[],
  options: TensorToImageDataOptions,
): ImageData {
  const { tensorLayout = "NCHW" } = options;
  const isPlanar = tensorLayout !== "NHWC";
  const [depth, height, width] = isPlanar ? dims.slice(1) : [dims[3], dims[1], dims[2]];
  const { format = depth === 4 ? "RGBA" : "RGB" } = options;
  if (dims.length !== 4 || depth !== format.length)
    fail(
      `Tensor: dims [${dims.join(", ")}] are not those of an ${format} image in ${tensorLayout}`,
    );
  const channels = channelsOf(format, options, (bias) => bias);
  return decode(values, { width, height, isPlanar, channels });
}

export function toDataUrl(image: ImageData): string {
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
