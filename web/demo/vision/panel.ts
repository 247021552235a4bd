// Runs a vision model on a picture, or on each of the camera's frames.

import * as tw from "tilewright";
import { openChosen, titleOf } from "../devices.js";
import { onChosen } from "../files.js";
import { type Choice, hubUrl, modelPicker } from "../hub.js";
import { Job, until, type Work } from "../jobs.js";
import { bar, byId, duration, element } from "../page.js";
import { secondsOf } from "../timing.js";
import { loadVisionModel, type VisionModel } from "./model.js";

// The picture of Transformers.js's own example for this model.
const SAMPLE = "datasets/Xenova/transformers.js-docs/resolve/main/portrait-of-woman_small.jpg";
const LABELS_SHOWN = 5;
const FRAMES_AVERAGED = 30;

type Source = HTMLImageElement | HTMLVideoElement;

const job = new Job("vision-job", "the vision model");
const chosenModel = modelPicker("vision-model", {
  "Xenova/modnet": "Cut-out",
  "Xenova/resnet-50": "Classifier",
});
let held: { choice: Choice; vision: VisionModel } | undefined;

function release(): void {
  held?.vision.model.dispose();
  held = undefined;
}

async function loaded(work: Work): Promise<VisionModel> {
  const [choice, device] = [chosenModel(), await openChosen()];
  if (held?.choice === choice && held.vision.model.device.kind === device.kind) return held.vision;
  release();
  work.report("Loading the model…");
  return (held = { choice, vision: await loadVisionModel(choice, device, work) }).vision;
}

async function showLabels(logits: tw.Tensor, { labels }: VisionModel): Promise<void> {
  using softened = tw.softmax(logits, -1);
  const [chances] = (await softened.array()) as number[][];
  const best = [...chances.entries()].sort((a, b) => b[1] - a[1]).slice(0, LABELS_SHOWN);
  const rows = best.flatMap(([i, chance]) =>
    bar([labels?.[i] ?? `class ${i}`], chance, "var(--accent)", `${Math.round(100 * chance)}%`),
  );
  byId("found").replaceChildren(element("div", "bars", ...rows));
}

/** A result of one channel is a matte, which becomes the picture's alpha. */
async function showImage(result: tw.Tensor, colours: tw.Tensor, canvas: HTMLCanvasElement) {
  if (!canvas.isConnected) byId("found").replaceChildren(canvas);
  const [height, width] = result.shape.slice(-2);
  if (result.size !== height * width) return tw.draw(result, canvas);
  using matte = tw.reshape(result, [1, 1, height, width]);
  using alpha = tw.resize(matte, colours.shape.slice(2));
  using cutOut = tw.concatenate([colours, alpha], 1);
  await tw.draw(cutOut, canvas);
}

async function showFrame(
  source: Source,
  vision: VisionModel,
  canvas: HTMLCanvasElement,
  signal: AbortSignal,
) {
  const { model } = vision;
  const size =
    "videoWidth" in source
      ? { width: source.videoWidth, height: source.videoHeight }
      : { width: source.naturalWidth, height: source.naturalHeight };
  const options = vision.optionsFor(size);
  canvas.style.aspectRatio = `${size.width} / ${size.height}`;
  using input = tw.fromImage(source, options);
  using colours = tw.fromImage(source, {
    ...options,
    dtype: "float32",
    mean: undefined,
    std: undefined,
  });
  const [{ name }] = model.outputs;
  using result = (await model.run({ [model.inputs[0].name]: input }, { outputs: [name], signal }))[
    name
  ];
  await (result.shape.length === 2
    ? showLabels(result, vision)
    : showImage(result, colours, canvas));
  await model.device.synchronize();
}

/** A frame that goes with its device is shown again, since by then the model is coming back. */
async function retryingLosses(show: () => Promise<void>): Promise<void> {
  // One try may be in flight at the loss, and the next has its picture on the lost device.
  for (let left = 2; ; --left) {
    try {
      return await show();
    } catch (error) {
      if (left === 0 || (error as tw.Error).code !== "device_lost") throw error;
    }
  }
}

/** Calls `next` before each frame, and ends when that gives false. The first frame, which compiles, is not timed. */
async function watch(
  source: Source,
  work: Work,
  step: string,
  next: (count: number) => Promise<boolean>,
) {
  const { signal } = work;
  byId("seen").replaceChildren(source);
  byId("found").replaceChildren();
  byId("views").hidden = false;
  const vision = await loaded(work);
  // A canvas keeps its first kind of context, and the device may have changed.
  const canvas = Object.assign(element("canvas"), { role: "img", ariaLabel: "The model's result" });
  const times: number[] = [];
  work.report(step);
  try {
    for (let count = 0; await until(signal, next(count)); ++count) {
      const seconds = await secondsOf(() =>
        until(
          signal,
          retryingLosses(() => showFrame(source, vision, canvas, signal)),
        ),
      );
      if (count === 0) continue;
      if (times.push(seconds) > FRAMES_AVERAGED) times.shift();
      const mean = times.reduce((sum, time) => sum + time) / times.length;
      byId("rate").textContent =
        `${duration(mean)} from a frame to its result, on ${titleOf(vision.model.device)}`;
    }
  } catch (error) {
    release(); // This ends a worker that is in the middle of a frame.
    throw error;
  }
}

function begin(task: (work: Work) => Promise<void>): void {
  void job.run((work) => {
    byId("rate").textContent = "";
    byId("views").hidden = true;
    return task(work);
  });
}

async function onPicture(picture: Blob, work: Work): Promise<void> {
  const image = Object.assign(new Image(), {
    alt: "The picture",
    src: URL.createObjectURL(picture),
  });
  await image
    .decode()
    .catch(() => Promise.reject(new Error("This file is not a picture that the browser can read.")))
    .finally(() => URL.revokeObjectURL(image.src));
  await watch(image, work, "Looking…", async (count) => count < 2);
}

async function onSample(work: Work): Promise<void> {
  const url = (await until(work.signal, hubUrl())) + SAMPLE;
  const response = await fetch(url, { signal: work.signal }).catch(() => undefined);
  if (!response?.ok)
    throw new Error(
      `The sample cannot be fetched from ${url}. Choose a picture, or use the camera.`,
    );
  await onPicture(await response.blob(), work);
}

async function onCamera(work: Work): Promise<void> {
  if (!navigator.mediaDevices) throw new Error("The camera needs a page on https or localhost.");
  work.report("Waiting for the camera…");
  const opening = navigator.mediaDevices
    .getUserMedia({ video: { facingMode: "user" } })
    .catch((error: Error) =>
      Promise.reject(new Error(`The camera cannot be used: ${error.message}`)),
    );
  try {
    const stream = await until(work.signal, opening);
    const video = Object.assign(element("video"), {
      muted: true,
      playsInline: true,
      srcObject: stream,
    });
    video.ariaLabel = "The camera";
    await until(work.signal, video.play());
    await watch(video, work, "The camera is on", async () => {
      await new Promise(requestAnimationFrame);
      if (!stream.active) throw new Error("The camera has been disconnected.");
      return true;
    });
  } finally {
    // Permission may come after a stop.
    opening.then(
      (stream) => stream.getTracks().forEach((track) => track.stop()),
      () => {},
    );
  }
}

byId("portrait").onclick = () => begin(onSample);
byId("camera").onclick = () => begin(onCamera);
onChosen(byId("picture"), byId("picture-file"), ([[, file]]) =>
  begin((work) => onPicture(file, work)),
);
