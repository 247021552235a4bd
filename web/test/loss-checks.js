// Checks of a lost device. They run in a page of their own.

import * as tw from "/dist/index.js";
import * as ort from "/dist/onnxruntime/index.js";
import { matches, refuses, replay, runsOf, same, urlOf } from "./support.js";

const WEBGPU = { executionProviders: ["webgpu", "wasm"] };
const [{ inputs, outputs }] = await runsOf("shift");

const lose = (gpuDevice) => (gpuDevice.destroy(), gpuDevice.lost);
const ownDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
const isGone = (action) => refuses(action, "its tensors are gone", "device_lost");
const load = (options) => tw.Model.load(urlOf("shift"), { device: "webgpu", ...options });
const inputOn = (device) => tw.asarray(inputs.x.data, { shape: inputs.x.shape, device });

async function answers(session, x = new ort.Tensor(inputs.x.data, inputs.x.shape)) {
  const { y } = await session.run({ x });
  const device = await tw.Device.open("cpu");
  await matches(tw.asarray(await y.getData(), { shape: y.dims, device }), outputs.y);
}

/** While `action` runs, adapters come from `requestAdapter`. */
async function withAdapters(requestAdapter, action) {
  tw.configure({ gpu: { requestAdapter } });
  await action().finally(() => tw.configure({ gpu: navigator.gpu }));
}

export const onWebGpu = {
  async "a model comes back from any source, time after time, with no download"() {
    const blob = await (await fetch(urlOf("shift"))).blob();
    const bytes = await blob.bytes();
    const device = await tw.Device.open("webgpu", { limits: "baseline", disable: ["subgroups"] });
    const sources = [urlOf("shift_apart"), await fetch(urlOf("shift")), blob, bytes];
    const models = await Promise.all(sources.map((source) => tw.Model.load(source, { device })));
    bytes.fill(0);
    const downloads = () =>
      performance.getEntriesByType("resource").filter(({ name }) => !name.endsWith("json")).length;
    const before = downloads();
    for (let losses = 0; losses < 3; ++losses) {
      const old = models[0].device;
      await lose(old.gpuDevice);
      await Promise.all(models.map((model) => replay(model, "shift")));
      const [next, ...others] = new Set(models.map((model) => model.device));
      same(
        [next !== old, others, next.features, next.limits],
        [true, [], old.features, old.limits],
      );
    }
    same(downloads(), before);
  },

  async "the work in flight fails, and so do the lost device's tensors"() {
    const model = await tw.Model.load(urlOf("test_nonzero_example"), { device: "webgpu" });
    const { device } = model;
    const ones = (device) => tw.ones([2, 2], { dtype: "bool", device });
    const old = ones(device);
    const pending = [old.data(), model.run({ condition: old }), model.run({ condition: old })];
    device.gpuDevice.destroy();
    await Promise.all(pending.map((work) => isGone(() => work)));
    // The first of these brings the model back.
    for (let i = 0; i < 2; ++i) await isGone(() => model.run({ condition: old }));
    const condition = ones(model.device);
    same((await model.run({ condition })).result.shape, [2, 4]);
    await isGone(() => tw.logicalAnd(condition, old));
    await isGone(() => old.to(model.device));
    await isGone(() => old.toGPUBuffer());
    old.dispose();
  },

  async "calls that wait for the model take their inputs at once, and go in order"() {
    const model = await load();
    await lose(model.device.gpuDevice);
    const tensor = inputOn(await tw.Device.open("webgpu"));
    const rows = 8; // Too many to stay on the host by themselves.
    const many = { data: new Float32Array(rows * 160), shape: [rows, 1, 160] };
    const data = inputs.x.data.slice();
    const order = [];
    const calls = [
      model.run(inputs, { signal: AbortSignal.abort() }).catch((error) => error.name),
      model.run({ x: tensor }),
      model.explain({ x: inputs.x.shape }),
      model.run({ x: many }),
      model.run({ x: { ...inputs.x, data } }),
    ].map((call, i) => call.finally(() => order.push(i)));
    tensor.dispose();
    data.fill(0);
    model.dispose();
    const [aborted, first, , wide, last] = await Promise.all(calls);
    same(
      [aborted, wide.y.shape, order.filter((i) => i !== 2)],
      ["AbortError", [rows, 160, 160], [0, 1, 3, 4]],
    );
    for (const { y } of [first, last]) await matches(y, outputs.y);
  },

  async "a device that is lost during the reload is replaced in its turn"() {
    const model = await load();
    await lose(model.device.gpuDevice);
    const { writeBuffer } = GPUQueue.prototype;
    const { gpuDevice } = await tw.Device.open("webgpu");
    GPUQueue.prototype.writeBuffer = () => {
      GPUQueue.prototype.writeBuffer = writeBuffer;
      gpuDevice.destroy();
    };
    await isGone(() => replay(model, "shift"));
    await replay(model, "shift");
  },

  async "while there is no adapter a run fails, and never moves to the CPU"() {
    const model = await load();
    const session = await ort.InferenceSession.create(urlOf("shift"), WEBGPU);
    await lose(model.device.gpuDevice);
    const runs = [() => replay(model, "shift"), () => answers(session)];
    await withAdapters(
      async () => null,
      () => Promise.all(runs.map((run) => refuses(run, "has no adapter", "device_lost"))),
    );
    for (const run of runs) await run();
  },

  async "the default device and the cache limit pass on, but not to a software GPU"() {
    // This machine's GPU passes for hardware.
    const isFallback = Object.getOwnPropertyDescriptor(
      GPUAdapterInfo.prototype,
      "isFallbackAdapter",
    );
    const pretend = (value) =>
      Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => value });
    pretend(false);
    try {
      const device = await tw.Device.open("auto", { disable: ["timestamps"] });
      const model = await load({ device });
      device.setCacheLimit(0);
      await lose(device.gpuDevice);
      await isGone(() => model.run({ x: inputOn() }));
      await matches((await model.run({ x: inputOn() })).y, outputs.y);
      inputOn().dispose();
      same(model.device.memory().pooledBytes, 0);
      pretend(true);
      await lose(model.device.gpuDevice);
      await refuses(() => model.run(inputs), "only a software GPU", "device_lost");
    } finally {
      Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", isFallback);
    }
  },

  async "the caller's GPUDevice serves again after a fault, and is theirs to replace"() {
    const gpuDevice = await ownDevice();
    const device = await tw.Device.open("webgpu", { gpuDevice });
    const model = await load({ device });
    const { STORAGE, COPY_SRC } = GPUBufferUsage;
    const buffer = gpuDevice.createBuffer({ size: 16, usage: STORAGE | COPY_SRC });
    const doomed = tw.Tensor.fromGPUBuffer(buffer, { dtype: "float32", shape: [4], device });
    buffer.destroy();
    await isGone(() => doomed.data());
    doomed.dispose();
    await replay(model, "shift");
    same([model.device.gpuDevice === gpuDevice, device.memory().liveBytes], [true, 0]);
    await lose(gpuDevice);
    await refuses(() => model.run(inputs), "your own GPUDevice is lost", "device_lost");
  },

  async "a session comes back from bytes that it has not kept, and env follows"() {
    let bytes = await (await fetch(urlOf("shift"))).arrayBuffer();
    const options = { ...WEBGPU, preferredOutputLocation: "gpu-buffer" };
    const session = await ort.InferenceSession.create(bytes, options);
    const held = new WeakRef(bytes);
    bytes = undefined;
    const { y } = await session.run({ x: new ort.Tensor(inputs.x.data, inputs.x.shape) });
    const old = ort.env.webgpu.device;
    await lose(old);
    await globalThis.gc?.({ type: "major", execution: "async" });
    await answers(session);
    same([ort.env.webgpu.device !== old, Boolean(globalThis.gc && held.deref())], [true, false]);
    for (const use of [() => y.getData(), () => y.gpuBuffer, () => session.run({ x: y })])
      await isGone(use);
    // Transformers.js marks its sessions so, and cannot outlive a rejection.
    const late = await Object.assign(session, { config: {} }).run({ x: y });
    await isGone(() => late.y.data);
    y.dispose();
  },

  async "a session takes the device that the caller has put in env, or a new fallback"() {
    const { webgpu } = ort.env;
    webgpu.device = await ownDevice();
    const session = await ort.InferenceSession.create(urlOf("shift"), WEBGPU);
    await lose(webgpu.device);
    await refuses(() => answers(session), "your own GPUDevice is lost", "device_lost");
    webgpu.device = await ownDevice();
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    const { data, shape: dims } = inputs.x;
    const usage = STORAGE | COPY_SRC | COPY_DST;
    const buffer = webgpu.device.createBuffer({ size: data.byteLength, usage });
    webgpu.device.queue.writeBuffer(buffer, 0, data);
    await answers(session, ort.Tensor.fromGpuBuffer(buffer, { dims }));
    await lose(webgpu.device);
    Object.assign(webgpu, { device: undefined, forceFallbackAdapter: true });
    for (let losses = 0; losses < 2; ++losses) {
      await answers(session);
      await lose(webgpu.device);
    }
    webgpu.forceFallbackAdapter = false;
  },

  async "a model, a worker's model and a session outlive a crash of the GPU process"() {
    const models = [await load(), await load({ worker: true })];
    const session = await ort.InferenceSession.create(urlOf("shift"), WEBGPU);
    const runAll = () =>
      Promise.all([answers(session), ...models.map((model) => replay(model, "shift"))]);
    await runAll();
    const { device } = models[1];
    const old = inputOn(device);
    await globalThis.crashGpuProcess();
    same((await device.gpuDevice.lost).reason, "unknown");
    await isGone(() => models[1].run({ x: old }));
    await runAll();
    same([models[1].device === device, models[1].device === models[0].device], [false, true]);
  },
};
