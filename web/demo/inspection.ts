// The first tab: loads a visitor's model, and times it on made-up inputs.

import * as tw from "tilewright";
import { drawKernels } from "./chart.js";
import { noise } from "./onnx.js";
import { byId, duration, element, size } from "./page.js";
import { secondsOf, timeCalls } from "./timing.js";

const STEPS = [
  "Reading the file…",
  "Compiling and uploading…",
  "Timing runs…",
  "Timing kernels…",
  "Done",
];

let model: tw.Model | undefined;
let loadSeconds = 0;

function showStep(step: number): Promise<unknown> {
  byId<HTMLProgressElement>("progress").value = step;
  byId("status").textContent = STEPS[step];
  return new Promise((resolve) => setTimeout(resolve));
}

/** An open size with no name goes by its input and axis. */
function sizesOf({ name, shape = [] }: tw.ValueInfo): (number | string)[] {
  return shape.map((size, axis) => (size === "" ? `${name} axis ${axis}` : size));
}

function showSignature({ inputs, outputs }: tw.Model): void {
  const line =
    (role: string) =>
    ({ name, dtype, shape }: tw.ValueInfo) =>
      element("li", "", `${role} ${name}: ${dtype} [${shape?.join(", ") ?? "…"}]`);
  byId("signature").replaceChildren(...inputs.map(line("in")), ...outputs.map(line("out")));
  const open = new Set(inputs.flatMap(sizesOf).filter((size) => typeof size === "string"));
  const fields = [...open].map((name) => {
    const input = Object.assign(element("input"), { type: "number", min: "0", required: true });
    input.value = /height|width/i.test(name)
      ? "224"
      : /^seq/i.test(name)
        ? "32"
        : /channel/i.test(name)
          ? "3"
          : "1";
    input.dataset.size = name;
    return element("label", "", name, input);
  });
  byId("sizes").replaceChildren(...fields, element("button", "", "Run again"));
}

/** Floats are noise, and all else is 1, which is a sound mask, index or length. */
function makeInput(input: tw.ValueInfo, device: tw.Device): tw.Tensor {
  const fields = [...byId("sizes").querySelectorAll("input")];
  const shape = sizesOf(input).map((size) =>
    typeof size === "number"
      ? size
      : fields.find((field) => field.dataset.size === size)!.valueAsNumber,
  );
  if (!input.dtype.includes("float")) return tw.ones(shape, { dtype: input.dtype, device });
  using values = tw.asarray(noise(shape), { shape, device });
  return tw.astype(values, input.dtype);
}

export async function measure(): Promise<void> {
  const loaded = model!;
  const { device } = loaded;
  const inputs = Object.fromEntries(
    loaded.inputs.map((input) => [input.name, makeInput(input, device)]),
  );
  const run = async () => {
    const outputs = Object.values(await loaded.run(inputs));
    await Promise.all(outputs.map((output) => output.data()));
    for (const output of outputs) output.dispose();
  };
  try {
    await showStep(1);
    const first = await secondsOf(run);
    await showStep(2);
    const latency = await timeCalls(run, async () => {});
    await showStep(3);
    const plan = await loaded.explain(
      Object.fromEntries(Object.entries(inputs).map(([name, { shape }]) => [name, shape])),
    );
    const canTime = device.kind === "cpu" || device.features.includes("timestamps");
    const kernels = canTime ? await loaded.profile(inputs) : [];
    drawKernels(kernels);
    byId("timing").textContent = canTime
      ? "In the order that they run. Browsers round their clocks, so short kernels are rough."
      : "This device has no timestamps, so its kernels cannot be timed.";
    const figures = {
      "Latency, with read-back": duration(latency),
      Load: duration(loadSeconds),
      "First run": duration(first),
      Kernels: String(kernels.length || plan.dispatches.length),
      "Peak memory": size(plan.peakBytes),
    };
    byId("figures").replaceChildren(
      ...Object.entries(figures).map(([name, value]) =>
        element("div", "", element("dt", "", name), element("dd", "", value)),
      ),
    );
    byId("report").hidden = false;
    await showStep(4);
  } catch (error) {
    byId("status").textContent = "Failed";
    throw error;
  } finally {
    for (const input of Object.values(inputs)) input.dispose();
  }
}

export async function inspect(files: File[], device: tw.Device): Promise<void> {
  const file = files.find(({ name }) => name.endsWith(".onnx")) ?? files[0];
  model?.dispose();
  byId("title").textContent =
    `${file.name} · ${size(files.reduce((sum, part) => sum + part.size, 0))}`;
  for (const id of ["signature", "sizes"]) byId(id).replaceChildren();
  byId("loading").hidden = false;
  byId("report").hidden = true;
  await showStep(0);
  const externalData = Object.fromEntries(files.map((part) => [part.name, part]));
  loadSeconds = await secondsOf(
    async () => (model = await tw.Model.load(file, { device, externalData })),
  ).catch((error: unknown) => {
    byId("loading").hidden = true;
    throw error;
  });
  showSignature(model!);
  await measure();
}
