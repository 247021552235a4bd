// The fields for a model's open sizes, and made-up inputs of those sizes.

import * as tw from "tilewright";
import { noise } from "../onnx.js";
import { byId, element } from "../page.js";

const IMAGE_SIDE = 224;
const SEQUENCE_LENGTH = 32;

const fields = new Map<string, HTMLInputElement>();

/** An open size with no name goes by its input and axis. */
function sizesOf({ name, shape }: tw.ValueInfo): (number | string)[] | undefined {
  return shape?.map((size, axis) => (size === "" ? `${name} axis ${axis}` : size));
}

/** By the size's name, and else by its place in what looks like an image. */
function guess(name: string, axis: number, { shape }: tw.ValueInfo): number {
  if (/height|width/i.test(name)) return IMAGE_SIDE;
  if (/^seq/i.test(name)) return SEQUENCE_LENGTH;
  if (/channel/i.test(name)) return 3;
  if (shape!.length !== 4 || axis === 0 || /past|cache/i.test(name)) return 1;
  const isDepth = (size: number | string) => [1, 3, 4].includes(size as number);
  if (isDepth(shape![3]) && !isDepth(shape![1])) return IMAGE_SIDE;
  if (typeof shape![3] === "number" && shape![1] !== 3) return 1;
  return axis === 1 ? 3 : IMAGE_SIDE;
}

export function showFields(inputs: readonly tw.ValueInfo[]): void {
  fields.clear();
  const add = (name: string, settings: object) =>
    fields.has(name) || fields.set(name, Object.assign(element("input"), settings));
  for (const input of inputs) {
    if (!input.shape) {
      const value = input.dtype.includes("float")
        ? `1, 3, ${IMAGE_SIDE}, ${IMAGE_SIDE}`
        : `1, ${SEQUENCE_LENGTH}`;
      add(`${input.name} shape`, {
        value,
        pattern: String.raw`[\d\s,x×]*`,
        title: "Sizes, with commas between them",
      });
    }
    sizesOf(input)?.forEach((size, axis) => {
      if (typeof size === "string")
        add(size, {
          type: "number",
          min: "0",
          required: true,
          value: String(guess(size, axis, input)),
        });
    });
  }
  byId("fields").replaceChildren(
    ...[...fields].map(([name, field]) => element("label", "", name, " ", field)),
  );
}

function shapeOf(input: tw.ValueInfo): number[] {
  return (
    sizesOf(input)?.map((size) =>
      typeof size === "number" ? size : fields.get(size)!.valueAsNumber,
    ) ?? (fields.get(`${input.name} shape`)!.value.match(/\d+/g) ?? []).map(Number)
  );
}

/** Floats are noise, and all else is 1, which is a sound mask, index or length. */
export function makeInput(input: tw.ValueInfo, device: tw.Device): tw.Tensor {
  const shape = shapeOf(input);
  // This comes first, since it names a shape that is too large.
  const tensor = tw.ones(shape, { dtype: input.dtype, device });
  if (!input.dtype.includes("float")) return tensor;
  using values = tw.asarray(noise(shape), { shape, device });
  return tw.astype(values, input.dtype, { out: tensor });
}
