// Checks of tuning, of small limits, of pacing and of memory. They run in a page of their own.

import { countCalls, watchBuffers } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import { refuses, replay, runsOf, same, urlOf } from "./support.js";

const variantsOf = async (model, shapes) =>
  (await model.explain(shapes)).dispatches.map(({ variant }) => variant);

/** From then on, kernels are left out, since this adapter would take minutes over them. */
function openPhone() {
  const phone = {
    vendor: "arm",
    architecture: "valhall",
    description: "",
    isFallbackAdapter: false,
  };
  for (const [name, value] of Object.entries(phone))
    Object.defineProperty(GPUAdapterInfo.prototype, name, { value });
  GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {};
  return tw.Device.open("webgpu", { disable: ["f16"] });
}

/** The submissions of a GEMM, and how many are in flight, on a clock that each moves by `millisecondsOf`. */
async function longGemm(millisecondsOf, count = 1) {
  const device = await openPhone();
  const x = tw.zeros([4096, 4096], { device });
  await device.synchronize();
  const { queue } = device.gpuDevice;
  let [submitted, finished, most, last, now] = [0, 0, 0, 0, 0];
  performance.now = () => now;
  queue.submit = (commands) => {
    most = Math.max(most, (last = ++submitted - finished));
    GPUQueue.prototype.submit.call(queue, commands);
  };
  queue.onSubmittedWorkDone = async (before = submitted) => {
    await GPUQueue.prototype.onSubmittedWorkDone.call(queue);
    while (finished < before) now += millisecondsOf(finished++);
  };
  const { dispatches } = await countCalls(() => {
    for (let i = 0; i < count; ++i) tw.matmul(x, x).dispose();
    return device.synchronize();
  });
  delete performance.now;
  return { dispatches, submitted, most, last };
}

export const checks = {
  async "tuning keeps to its budget, and its winners can be restored"() {
    for (const options of [{ device: "webgpu" }, { device: "cpu", worker: true }]) {
      const model = await tw.Model.load(urlOf("inline"), options);
      const [shapes, shares] = [{ x0: [40, 160] }, []];
      const onProgress = (share) => shares.push(share);
      const tuning = JSON.parse(
        JSON.stringify(await model.tune({ shapes, seconds: 1, onProgress })),
      );
      same([tuning.version, shares.at(-1), shares], [1, 1, shares.toSorted((a, b) => a - b)]);
      const stop = new AbortController();
      const stopped = { shapes, seconds: 1e-6, signal: stop.signal };
      const cut = model.tune({ ...stopped, onProgress: () => stop.abort("enough") });
      same(await cut.catch((reason) => reason), "enough");
      await replay(model, "inline");
      const again = await tw.Model.load(urlOf("inline"), { ...options, tuning });
      same(await variantsOf(again, shapes), await variantsOf(model, shapes));
      for (const one of [model, again]) one.dispose();
    }
  },

  async "a winner serves its class of sizes, on its own device"() {
    const load = (tuning) => tw.Model.load(urlOf("inline"), { device: "webgpu", tuning });
    const model = await load(null);
    const winner = "tile 128x64x16 share=8x8 buffers=1 unsplit";
    // Version 1, written by hand, with a winner that timing would not pick.
    const winners = {
      "class matmul 0+1 float32[32, 256]/1 float32[256, 256]/1 float32[32, 256]/1": winner,
    };
    const device = `${model.device.name}: ${model.device.features.join(", ")}`;
    const [own, foreign] = await Promise.all(
      [device, "another"].map((device) => load({ version: 1, device, winners })),
    );
    const takes = async (one, rows) => (await variantsOf(one, { x0: [rows, 160] }))[0] === winner;
    same([await takes(own, 5), await takes(own, 30), await takes(own, 2)], [true, true, false]);
    same([await takes(model, 30), await takes(foreign, 30)], [false, false]);
    await refuses(() => load({ version: 2, device, winners }), "version 2");
    await refuses(() => model.tune({ seconds: 0 }), "must be more than 0");
  },

  async "models run in the compatibility mode"() {
    const device = await tw.Device.open("webgpu", { limits: "compatibility" });
    same(device.gpuDevice.limits.maxComputeInvocationsPerWorkgroup, 128);
    for (const name of ["small", "decoder"])
      await replay(await tw.Model.load(urlOf(name), { device }), name);
    // As on a GPU that has no other mode.
    const requestAdapter = async (options) =>
      options.featureLevel ? navigator.gpu.requestAdapter(options) : null;
    tw.configure({ gpu: { requestAdapter } });
    const kinds = (await tw.devices()).map(({ kind }) => kind);
    tw.configure({ gpu: navigator.gpu });
    same(kinds, ["webgpu", "cpu"]);
  },

  async "buffers hold little more than the weights and what is alive"() {
    const device = await tw.Device.open("webgpu", { disable: ["timestamps"] });
    const buffers = watchBuffers();
    const model = await tw.Model.load(urlOf("minilm"), { device });
    const [{ inputs }] = await runsOf("minilm");
    const shapes = Object.fromEntries(Object.entries(inputs).map(([name, x]) => [name, x.shape]));
    await model.prepare(shapes);
    const { size } = await (await fetch(urlOf("minilm"))).blob();
    same([buffers.live > 0.9 * size, buffers.peak < 1.1 * size], [true, true]);
    model.dispose();
  },

  async "long work on a phone's GPU goes in short submissions, a few at a time"() {
    const { dispatches, submitted, most } = await longGemm(() => 20);
    // A Mali-G710 of 7 cores does at most 0.76 TFLOP/s.
    const least = (2 * 4096 ** 3) / 0.76e12 / 0.1;
    same([dispatches >= least, submitted >= least, most <= 3], [true, true, true]);
  },

  async "a kernel that gets much use takes its hot form, if that compiles"() {
    const device = await openPhone();
    const { gpuDevice } = device;
    const { createComputePipelineAsync } = GPUDevice.prototype;
    const { setPipeline } = GPUComputePassEncoder.prototype;
    const used = new Set();
    GPUComputePassEncoder.prototype.setPipeline = (pipeline) => used.add(pipeline);
    for (const [dtype, compiles] of [
      ["float32", true],
      ["float16", false],
    ]) {
      const x = tw.zeros([64, 64], { device, dtype });
      const multiply = (count) => {
        for (let i = 0; i < count; ++i) tw.matmul(x, x).dispose();
        return device.synchronize();
      };
      await device.synchronize();
      used.clear();
      await multiply(1);
      const asked = new Promise((resolve) => {
        gpuDevice.createComputePipelineAsync = (descriptor) => {
          const made = compiles
            ? createComputePipelineAsync.call(gpuDevice, descriptor)
            : Promise.reject(new Error("too long"));
          made.then(resolve, resolve);
          return made;
        };
      });
      await multiply(1100);
      await asked;
      delete gpuDevice.createComputePipelineAsync;
      await device.synchronize();
      await multiply(1);
      same(used.size, compiles ? 2 : 1);
    }
    GPUComputePassEncoder.prototype.setPipeline = setPipeline;
  },

  async "a GPU that is faster than described has more in flight, until it slows down"() {
    const { most, last } = await longGemm((number) => (number < 3 ? 4 : 20), 3);
    same([most >= 8, most <= 12, last <= 3], [true, true, true]);
  },
};
