// Loads a visitor's model, and times it on made-up inputs.

import * as tw from "tilewright";
import { openChosen } from "../devices.js";
import { baseName, droppedFiles, type Files, onChosen } from "../files.js";
import { Job, until, type Work } from "../jobs.js";
import { sampleNetwork } from "../onnx.js";
import { byId, duration, element, size } from "../page.js";
import { showPanel } from "../tabs.js";
import { secondsOf, timeCalls } from "../timing.js";
import { drawKernels } from "./chart.js";
import { openModel } from "./opening.js";
import { makeInput, showFields } from "./sizes.js";

interface Given {
  path: string;
  files: Files;
  /** If so, no data is missing, and the fields are this model's. */
  hasLoaded: boolean;
}

interface Loaded {
  model: tw.Model;
  loadSeconds: number;
  first?: { seconds: number; shapes: string };
}

const job = new Job("model-job", "the timing of a model");
let given: Given | undefined;
let loaded: Loaded | undefined;

function release(): void {
  loaded?.model.dispose();
  loaded = undefined;
}

function showSignature({ inputs, outputs }: tw.Model): void {
  const line =
    (role: string) =>
    ({ name, dtype, shape }: tw.ValueInfo) =>
      element("li", "", `${role} ${name}: ${dtype} [${shape?.join(", ") ?? "…"}]`);
  byId("signature").replaceChildren(...inputs.map(line("in")), ...outputs.map(line("out")));
  showFields(inputs);
  byId("sizes").hidden = false;
}

/** The CPU's work goes to a worker, so that the page stays live. */
async function load({ signal, report }: Work): Promise<Loaded> {
  if (loaded) return loaded;
  const device = await openChosen();
  report("Reading the file…", 0);
  let model!: tw.Model;
  const options = { device, signal, worker: device.kind === "cpu" };
  const loadSeconds = await secondsOf(
    async () => (model = await openModel(given!.path, given!.files, options)),
  );
  if (!given!.hasLoaded) showSignature(model);
  given!.hasLoaded = true;
  return (loaded = { model, loadSeconds });
}

async function measure(
  subject: Loaded,
  inputs: Record<string, tw.Tensor>,
  { signal, report }: Work,
) {
  const { model } = subject;
  const run = async () => {
    const outputs = Object.values(await model.run(inputs, { signal }));
    const reading = Promise.all(outputs.map((output) => output.data()));
    for (const output of outputs) output.dispose();
    await until(signal, reading);
  };
  report("Compiling and uploading…", 0.25);
  const shapes = Object.fromEntries(
    Object.entries(inputs).map(([name, { shape }]) => [name, shape]),
  );
  const seconds = await secondsOf(run);
  const first = (subject.first ??= { seconds, shapes: JSON.stringify(shapes) });
  report("Timing runs…", 0.5, `The first took ${duration(seconds)}`);
  const latency = await timeCalls(run, async () => {});
  report("Timing kernels…", 0.75, `A run takes ${duration(latency)}`);
  const plan = await until(signal, model.explain(shapes));
  const isCpu = model.device.kind === "cpu";
  const canTime = isCpu || model.device.features.includes("timestamps");
  const kernels = canTime ? await until(signal, model.profile(inputs, { signal })) : [];
  drawKernels(kernels);
  byId("timing").textContent = canTime
    ? "In the order that they run. Browsers round their clocks, so short kernels are rough."
    : "This device has no timestamps, so its kernels cannot be timed.";
  const figures = {
    [isCpu ? "Latency, in a worker" : "Latency, with read-back"]: duration(latency),
    Load: duration(subject.loadSeconds),
    [first.shapes === JSON.stringify(shapes) ? "First run" : "First run, at other sizes"]: duration(
      first.seconds,
    ),
    Kernels: String(kernels.length || plan.dispatches.length),
    "Peak memory": size(plan.peakBytes),
  };
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      element("div", "", element("dt", "", name), element("dd", "", value)),
    ),
  );
}

async function time(work: Work): Promise<void> {
  byId("report").hidden = true;
  const subject = await load(work);
  const { model } = subject;
  const device = await openChosen();
  const inputs: Record<string, tw.Tensor> = {};
  try {
    for (const input of model.inputs) inputs[input.name] = makeInput(input, device);
    await measure(subject, inputs, work);
    byId("report").hidden = false;
  } catch (error) {
    // This ends a worker that is in the middle of a run.
    if (work.signal.aborted) release();
    throw error;
  } finally {
    for (const input of Object.values(inputs)) input.dispose();
  }
}

/** Whether these are files that a model lacks, or new copies of those that it has. */
function takesData({ path, files, hasLoaded }: Given, paths: string[]): boolean {
  return /\.onnx$/i.test(path) && (!hasLoaded || paths.some((name) => files.has(name)));
}

function take(files: Files): void {
  const paths = [...files.keys()];
  if (paths.length === 0 || job.refuses(`${baseName(paths[0])} was not opened`)) return;
  const path = paths.find((name) => /\.onnx$/i.test(name));
  if (!path && given && takesData(given, paths)) {
    given.files = new Map([...given.files, ...files]);
  } else {
    given = { path: path ?? paths[0], files, hasLoaded: false };
    byId("signature").replaceChildren();
    byId("sizes").hidden = true;
  }
  release();
  const bytes = [...given.files.values()].reduce((sum, file) => sum + file.size, 0);
  const others = given.files.size > 1 ? ` and ${given.files.size - 1} more` : "";
  byId("title").textContent = `${given.path}${others} · ${size(bytes)}`;
  void job.run(time);
}

/** The figures were those of another device. They are taken again if they are in view. */
export function timeOnNewDevice(): void {
  byId("report").hidden = true;
  job.clear();
  release();
  if (given?.hasLoaded && !byId("model").hidden) void job.run(time);
}

onChosen(byId("choose"), byId("files"), take);
onChosen(byId("choose-folder"), byId("folder"), take);
byId("sample").onclick = () => take(new Map([["sample.onnx", sampleNetwork()]]));
byId("sizes").onsubmit = (event) => {
  event.preventDefault();
  void job.run(time);
};
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      byId("drop").classList.toggle("over", event.type === "dragover");
      if (event.type !== "drop") return;
      showPanel("model");
      void droppedFiles(event.dataTransfer).then(take);
    };
