// A model's kernels on a GPU that may pass for another, before and after tuning.

import { kernelMilliseconds, settle } from "./meter.js";
import { check } from "./sessions.js";
import { latency, median, milliseconds } from "./timing.js";

export async function measureTuning(job, note) {
  for (const [name, value] of Object.entries(job.passesFor ?? {}))
    Object.defineProperty(GPUAdapterInfo.prototype, name, { value });
  const tw = await import(job.module);
  const model = await tw.Model.load(job.model, { device: "webgpu" });
  const feeds = Object.entries(job.first.feeds);
  const inputs = Object.fromEntries(feeds.map(([n, x]) => [n, { data: x.data, shape: x.dims }]));
  const run = async () => {
    const outputs = Object.values(await model.run(inputs));
    const values = await outputs[0].data();
    for (const output of outputs) output.dispose();
    return values;
  };
  const time = async (detail) => {
    await settle(run);
    check(await run(), job.first.expected, job.tolerance);
    const times = [];
    for (let i = 0; i < 3 * job.rounds; ++i)
      times.push(await kernelMilliseconds(model.device.gpuDevice, run));
    note("tuning, milliseconds of kernels", detail, median(times));
    note("tuning, milliseconds of a run", detail, await latency(job, run));
  };
  await time("as loaded");
  if (!job.passesFor) return;
  const shapes = Object.fromEntries(feeds.map(([name, { dims }]) => [name, dims]));
  note("tuning, seconds taken", "", (await milliseconds(() => model.tune({ shapes }))) / 1e3);
  await time("tuned");
}
