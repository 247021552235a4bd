// A program on @imgly/background-removal.

import { removeBackground } from "@imgly/background-removal";

/** A sample of the result's opacity, from 0 to 1. */
export async function cutOut({ device, model }) {
  const image = await (await fetch("/hub/photo/portrait.jpg")).blob();
  const publicPath = new URL("/imgly/", location).href;
  const output = { format: "image/x-rgba8" };
  const result = await removeBackground(image, { device, model, publicPath, output });
  const pixels = new Uint8Array(await result.arrayBuffer());
  return Array.from({ length: pixels.length / 404 }, (_, i) => pixels[404 * i + 3] / 255);
}
