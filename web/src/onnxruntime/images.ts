// Conversions between images and host tensors, through a canvas.

import { fail } from "../error.js";
import type {
  ImageFormat,
  ImageTensorLayout,
  OptionsNormalizationParameters,
  TensorFromImageDataOptions,
  TensorToImageDataOptions,
} from "./image-types.js";

/** For each of the tensor's channels, its place in a pixel and in the tensor, and its numbers. */
function channelsOf(
  format: ImageFormat,
  layout: ImageTensorLayout,
  pixels: number,
  { norm = {} }: OptionsNormalizationParameters,
) {
  if (!["RGB", "RGBA", "BGR", "RBG"].includes(format))
    fail(`Tensor: the format is "${format}"; it must be RGB, RGBA, BGR or RBG`);
  return [...format].map((letter, channel) => {
    const colour = "RGBA".indexOf(letter);
    const of = (given: number | readonly number[] | undefined, otherwise: number) =>
      (typeof given === "number" ? given : given?.[colour]) ?? otherwise;
    const [first, step] = layout === "NHWC" ? [channel, format.length] : [channel * pixels, 1];
    return { colour, first, step, bias: of(norm.bias, 0), mean: of(norm.mean, 255) };
  });
}

async function pixelsOf(
  source: ImageBitmapSource | string,
  { resizedWidth, resizedHeight }: TensorFromImageDataOptions,
): Promise<ImageData> {
  if (source instanceof ImageData && !resizedWidth && !resizedHeight) return source;
  const bitmap = await createImageBitmap(
    typeof source === "string" ? await (await fetch(source)).blob() : source,
  );
  const [width, height] = [resizedWidth ?? bitmap.width, resizedHeight ?? bitmap.height];
  const context = new OffscreenCanvas(width, height).getContext("2d")!;
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

/** uint8 elements are the pixels as they are. */
export async function fromImage(
  source: ImageBitmapSource | string,
  options: TensorFromImageDataOptions,
): Promise<[data: Float32Array | Uint8Array, dims: number[]]> {
  const { tensorFormat = "RGB", tensorLayout = "NCHW", dataType = "float32" } = options;
  const { data, width, height } = await pixelsOf(source, options);
  const pixels = width * height;
  const norm = dataType === "uint8" ? { norm: { mean: 1 } } : options;
  const channels = channelsOf(tensorFormat, tensorLayout, pixels, norm);
  const values = new (dataType === "uint8" ? Uint8Array : Float32Array)(pixels * channels.length);
  for (const { colour, first, step, bias, mean } of channels)
    for (let i = 0; i < pixels; ++i)
      values[first + i * step] = (data[4 * i + colour] + bias) / mean;
  const depth = channels.length;
  return [values, tensorLayout === "NHWC" ? [1, height, width, depth] : [1, depth, height, width]];
}

/** As in onnxruntime-web, a pixel is `(element - bias) * mean`. */
export function toImageData(
  values: ArrayLike<number>,
  dims: readonly number[],
  options: TensorToImageDataOptions,
): ImageData {
  const { tensorLayout = "NCHW" } = options;
  const [depth, height, width] =
    tensorLayout === "NHWC" ? [dims[3], dims[1], dims[2]] : dims.slice(1);
  const { format = depth === 4 ? "RGBA" : "RGB" } = options;
  if (dims.length !== 4 || depth !== format.length)
    fail(
      `Tensor: dims [${dims.join(", ")}] are not those of an ${format} image in ${tensorLayout}`,
    );
  const image = new ImageData(width, height);
  const pixels = width * height;
  image.data.fill(255);
  for (const { colour, first, step, bias, mean } of channelsOf(
    format,
    tensorLayout,
    pixels,
    options,
  ))
    for (let i = 0; i < pixels; ++i)
      image.data[4 * i + colour] = (values[first + i * step] - bias) * mean;
  return image;
}

export function toDataUrl(image: ImageData): string {
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
