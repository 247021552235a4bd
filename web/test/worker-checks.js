// Checks of a model in a worker. They run in a page, on each device.

import { countCalls } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import * as ort from "/dist/onnxruntime/index.js";
import { matches, refuses, replay, runsOf, same, urlOf } from "./support.js";

const floats = (...values) => ({ data: Float32Array.from(values), shape: [values.length] });
const ids = (index) => ({ data: BigInt64Array.of(index), shape: [1] });

/** `action` is given the set of the workers that are alive. */
async function watchingWorkers(action) {
  const { Worker } = globalThis;
  const alive = new Set();
  globalThis.Worker = class extends Worker {
    constructor(...parameters) {
      alive.add(super(...parameters));
    }
    terminate() {
      alive.delete(this);
      super.terminate();
    }
  };
  await action(alive).finally(() => (globalThis.Worker = Worker));
}

export const everywhere = {
  async "a model in a worker has the same calls"(device) {
    const [model, local] = await Promise.all(
      [true, false].map((worker) => tw.Model.load(urlOf("branches"), { device, worker })),
    );
    for (const part of ["inputs", "optionalInputs", "outputs", "metadata"])
      same(model[part], local[part]);
    same(await model.explain({ x: [3] }), await local.explain({ x: [3] }));
    await model.prepare({ x: [1] }, { x: [3] });
    const feed = { x: floats(1, 2, 3), ids: ids(2n) };
    let results;
    same((await countCalls(async () => (results = await model.run(feed)))).dispatches, 0);
    same([results.sum.device === device, await results.sum.data()], [true, [11, 12, 13]]);
    same(Object.keys(await model.run({ ...feed, ids: ids(7n) }, { outputs: ["sum"] })), ["sum"]);
    const x = tw.asarray([4, 5, 6], { device });
    results = await model.run({ ...feed, x }, { out: { sum: x } });
    same(
      [results.sum === x, await x.data(), await results.picked.data()],
      [true, [14, 15, 16], [6]],
    );
    const names = async (either) => (await either.profile(feed)).map(({ variant }) => variant);
    same(await names(model), await names(local));
    await refuses(() => model.run({ ...feed, ids: ids(7n) }), "Gather", "invalid_argument");
    await refuses(() => model.run({}), "is missing");
    await refuses(() => model.run(feed, { out: { picked: x } }), "must match the result");
    for (const either of [model, local]) either.dispose();
    await refuses(() => model.run(feed), "disposed");
  },
};

export const onCpu = {
  async "a worker's inputs are taken at once or transferred, and its runs go in order"(device) {
    await watchingWorkers(async (alive) => {
      const model = await tw.Model.load(urlOf("branches"), { device, worker: true });
      const [tensor, copied, given] = [tw.asarray([1], { device }), floats(2), floats(3)];
      const order = [];
      const runs = [tensor, copied, given].map(async (x) => {
        const { picked } = await model.run({ x, ids: ids(0n) }, { transfer: x === given });
        order.push(picked);
      });
      same([copied.data.length, given.data.length], [1, 0]);
      tensor.dispose();
      copied.data.fill(0);
      model.dispose();
      same(alive.size, 1);
      await Promise.all(runs);
      same([await tw.concatenate(order).data(), alive.size], [[1, 2, 3], 0]);
    });
  },

  async "a worker's run is aborted, and the next one works"(device) {
    await watchingWorkers(async (alive) => {
      const model = await tw.Model.load(urlOf("endless"), { device, worker: true });
      const run = (go, signal) =>
        model.run({ x: floats(-2), go: { data: Uint8Array.of(go), shape: [] } }, { signal });
      for (const signal of [AbortSignal.abort(), AbortSignal.timeout(100)])
        same(await run(1, signal).catch((error) => error === signal.reason), true);
      same(await (await run(0)).y.data(), [-2]);
      const last = run(1, AbortSignal.timeout(20));
      model.dispose();
      same([await last.catch((error) => error.name), alive.size], ["TimeoutError", 0]);
    });
  },

  async "a worker loads every kind of source, and tells its progress"(device) {
    const load = (source, options) => tw.Model.load(source, { device, worker: true, ...options });
    const bytes = await (await fetch(urlOf("external"))).bytes();
    const data = await (await fetch("/fixtures/sub%20folder/data%231")).blob();
    for (const [source, options, count] of [
      [urlOf("external"), {}, 2],
      [await fetch(urlOf("external")), {}, 2],
      [bytes, { externalData: { "sub folder/data#1": data } }, 0],
    ]) {
      const seen = new Map();
      const onProgress = ({ url, loaded, total }) => seen.set(url, [loaded, total]);
      const model = await load(source, { ...options, onProgress });
      const sizes = [bytes.length, data.size].map((size) => [size, size]);
      same([...seen.values()], sizes.slice(0, count));
      await replay(model, "external");
      model.dispose();
    }
  },

  async "a load that fails or is aborted leaves no worker"(device) {
    await watchingWorkers(async (alive) => {
      const load = (source, options) => tw.Model.load(source, { device, worker: true, ...options });
      await refuses(() => load(urlOf("absent")), "answered 404", "file");
      const stopper = new AbortController();
      const options = { signal: stopper.signal, onProgress: () => stopper.abort() };
      same(await load(urlOf("large"), options).catch((error) => error.name), "AbortError");
      await refuses(() => load(urlOf("small"), { worker: "yes" }), "true or false");
      same(alive.size, 0);
    });
  },

  async "env.wasm.proxy puts a session in a worker, or says why it cannot"(device) {
    const [{ inputs, outputs }] = await runsOf("small");
    const x0 = new ort.Tensor(inputs.x0.data, inputs.x0.shape);
    const check = async (session) => {
      const { x2 } = await session.run({ x0 });
      await matches(tw.asarray(x2.data, { shape: x2.dims, device }), outputs.x2);
      await session.release();
    };
    const [{ warn }, warnings] = [console, []];
    ort.env.wasm.proxy = true;
    console.warn = (text) => warnings.push(text);
    await watchingWorkers(async (alive) => {
      const session = await ort.InferenceSession.create(urlOf("small"));
      same(alive.size, 1);
      await check(session);
      same([alive.size, warnings], [0, []]);
      globalThis.Worker = undefined;
      await check(await ort.InferenceSession.create(urlOf("small")));
      same(
        warnings.map((text) => text.includes("proxy is passed over")),
        [true],
      );
      await refuses(
        () => tw.Model.load(urlOf("small"), { device, worker: true }),
        "cannot start",
        "unsupported",
      );
    }).finally(() => ([ort.env.wasm.proxy, console.warn] = [false, warn]));
  },
};

export const onWebGpu = {
  async "the caller's GPUDevice cannot serve a worker"() {
    const gpuDevice = await (await navigator.gpu.requestAdapter()).requestDevice();
    const device = await tw.Device.open("webgpu", { gpuDevice });
    await refuses(
      () => tw.Model.load(urlOf("small"), { device, worker: true }),
      "your own GPUDevice",
    );
  },
};
