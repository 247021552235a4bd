// A vision model from a folder in the hub's layout, and how it wants its images.

import * as tw from "tilewright";
import { type Choice, hubUrl } from "../hub.js";
import { reportLoading, type Work } from "../jobs.js";

type Size = { width: number; height: number };

/** The parts of preprocessor_config.json that are used. */
interface Preprocessor {
  size?: number | Partial<Size & { shortest_edge: number }>;
  crop_size?: number | Size;
  size_divisibility?: number;
  do_normalize?: boolean;
  image_mean?: number[];
  image_std?: number[];
}

export interface VisionModel {
  model: tw.Model;
  /** A classifier's. */
  labels?: Record<number, string>;
  optionsFor(image: Size): tw.ImageOptions;
}

const DEFAULT_SIDE = 224;

/** What the file fixes counts first. A classifier takes a square, and any other keeps the proportions. */
function sizeFor(
  image: Size,
  { shape }: tw.ValueInfo,
  settings: Preprocessor,
  isClassifier: boolean,
): Size {
  const [, , height, width] = shape ?? [];
  if (typeof height === "number" && typeof width === "number") return { width, height };
  const { size = DEFAULT_SIDE, crop_size: given = size, size_divisibility: unit = 1 } = settings;
  if (typeof given === "object" && given.width && given.height)
    return { width: given.width, height: given.height };
  const side =
    typeof given === "number"
      ? given
      : ((given as { shortest_edge?: number }).shortest_edge ?? DEFAULT_SIDE);
  if (isClassifier) return { width: side, height: side };
  const scale = side / Math.min(image.width, image.height);
  const scaled = (length: number) => Math.max(Math.round((length * scale) / unit), 1) * unit;
  return { width: scaled(image.width), height: scaled(image.height) };
}

export async function loadVisionModel(
  { name, files }: Choice,
  device: tw.Device,
  work: Work,
): Promise<VisionModel> {
  const { signal } = work;
  const folder = files ? "" : `${await hubUrl()}${name}/resolve/main/`;
  const settingsIn = async (file: string) => {
    if (files) return JSON.parse((await files.get(file)?.text()) ?? "{}");
    const response = await fetch(folder + file, { signal });
    if (!response.ok && response.status !== 404)
      throw new Error(`The hub answered ${response.status} for ${folder}${file}`);
    return response.ok ? response.json() : {};
  };
  const source = files
    ? (files.get("onnx/model.onnx") ??
      [...files.values()].find((file) => file.name.endsWith(".onnx")))
    : `${folder}onnx/model.onnx`;
  if (!source) throw new Error("The folder has no .onnx file.");
  const model = await tw.Model.load(source, {
    device,
    signal,
    cache: !files,
    worker: device.kind === "cpu",
    externalData: Object.fromEntries(
      [...(files ?? [])].map(([path, file]) => [path.replace(/^onnx\//, ""), file]),
    ),
    onProgress: ({ loaded, total }) => reportLoading(work, loaded, total),
  });
  try {
    const [input] = model.inputs;
    if (model.inputs.length !== 1 || (input.shape?.length ?? 4) !== 4)
      throw new Error(
        "This model is not one for pictures: it must have one input, of [N, 3, H, W].",
      );
    const settings: Preprocessor = await settingsIn("preprocessor_config.json");
    const isFlat = (model.outputs[0].shape?.length ?? 2) === 2;
    const labels = isFlat ? (await settingsIn("config.json")).id2label : undefined;
    const { do_normalize = true, image_mean: mean, image_std: std } = settings;
    const optionsFor = (image: Size): tw.ImageOptions => ({
      ...sizeFor(image, input, settings, isFlat),
      ...(do_normalize && { mean, std }),
      fit: isFlat ? "cover" : "fill",
      dtype: input.dtype as tw.ImageOptions["dtype"],
      antialias: true,
      device: model.device,
    });
    return { model, labels, optionsFor };
  } catch (error) {
    model.dispose();
    throw error;
  }
}
