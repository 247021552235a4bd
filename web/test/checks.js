// The checks that run in a page, on each device.

import { countCalls } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import { matches, refuses, replay, runsOf, same, urlOf } from "./support.js";

export const everywhere = {
  async "the node tests are right"(device) {
    const names = await (await fetch("/fixtures/conformance.json")).json();
    same(names.length > 60, true);
    for (const name of names) {
      const model = await tw.Model.load(urlOf(name), { device });
      await replay(model, name);
      model.dispose();
    }
  },

  async "MiniLM gives the native result"(device) {
    const seen = [];
    const model = await tw.Model.load(urlOf("minilm"), {
      device,
      onProgress: (progress) => seen.push(progress),
    });
    await replay(model, "minilm");
    model.dispose();
    same(
      [seen.length > 2, seen[0].loaded < seen[0].total, seen.at(-1).loaded],
      [true, true, seen[0].total],
    );
  },

  async "a model loads from bytes, a Blob and external data"(device) {
    const blobOf = async (url) => (await fetch(url)).blob();
    const blob = await blobOf(urlOf("small"));
    for (const source of [blob, await blob.arrayBuffer(), await blob.bytes()])
      await replay(await tw.Model.load(source, { device }), "small");
    await replay(await tw.Model.load(urlOf("external"), { device }), "external");
    const [model, data] = await Promise.all(
      [urlOf("external"), "/fixtures/sub%20folder/data%231"].map(blobOf),
    );
    const load = (file) =>
      tw.Model.load(model, { device, externalData: file && { "sub folder/data#1": file } });
    await replay(await load(data), "external");
    await refuses(() => load(), "give it as externalData");
    await refuses(() => load(data.slice(1)), "which has only");
  },

  async "a file may say that its weights are inline"(device) {
    await replay(await tw.Model.load(urlOf("inline"), { device }), "inline");
  },

  async "the caller's bytes may change once a model has loaded"(device) {
    const bytes = await (await fetch(urlOf("inline"))).bytes();
    const model = await tw.Model.load(bytes, { device });
    bytes.fill(0);
    await replay(model, "inline");
  },

  async "an aborted signal stops a load of any source"(device) {
    const blob = await (await fetch(urlOf("small"))).blob();
    for (const source of [urlOf("small"), blob, await blob.bytes()]) {
      const loading = tw.Model.load(source, { device, signal: AbortSignal.abort() });
      same(await loading.catch((error) => error.name), "AbortError");
    }
  },

  async "a large weight can decide a shape"(device) {
    await replay(await tw.Model.load(urlOf("planned"), { device }), "planned");
  },

  async "bad files and inputs are named"(device) {
    const load = (source) => tw.Model.load(source, { device });
    await refuses(() => load(urlOf("absent")), "the server answered 404");
    await refuses(() => load("/"), "but an HTML page");
    await refuses(
      async () => load((await (await fetch(urlOf("planned"))).blob()).slice(0, 90000)),
      "cannot load the bytes",
    );
    const model = await load(urlOf("lookup"));
    await refuses(() => model.run({}), 'input "ids" is missing');
    await refuses(
      () => model.run({ ids: { data: new Int32Array(3), shape: [3] } }),
      "the model wants int64 [3]",
    );
    await refuses(
      async () =>
        (await model.run({ ids: { data: BigInt64Array.of(0n, 5n, 1n), shape: [3] } })).y.data(),
      "5",
    );
    await replay(model, "lookup");
    model.dispose();
    await refuses(() => model.run({}), "disposed");
  },

  async "a cache feeds back on the device"(device) {
    const model = await tw.Model.load(urlOf("decoder"), { device });
    let cache = {};
    for (const { inputs, outputs } of await runsOf("decoder")) {
      const results = await model.run({
        ...inputs,
        last: tw.asarray(inputs.last.data, { device }),
        ...cache,
      });
      for (const name in outputs) await matches(results[name], outputs[name], name);
      cache = { k: results.k2, v: results.v2 };
    }
  },

  async "a loop that never ends is aborted"(device) {
    const model = await tw.Model.load(urlOf("endless"), { device });
    const x = { data: Float32Array.of(-2), shape: [1] };
    const inputs = (go) => ({ x, go: { data: Uint8Array.of(go), shape: [] } });
    const signal = AbortSignal.timeout(200);
    same(await model.run(inputs(1), { signal }).catch((error) => error.name), "TimeoutError");
    same([...(await (await model.run(inputs(0))).y.data())], [-2]);
    model.dispose();
  },

  async "overlapping runs go in order, with their own inputs"(device) {
    const model = await tw.Model.load(urlOf("test_nonzero_example"), { device });
    const data = new Uint8Array(4);
    const order = [];
    const runs = [1, 2, 3, 4].map((count) => {
      const condition = tw.asarray(data.fill(1, 0, count), {
        dtype: "bool",
        shape: [2, 2],
        device,
      });
      const run = model.run({ condition }).then(({ result }) => order.push(result.shape[1]));
      condition.dispose();
      return run;
    });
    model.dispose();
    await Promise.all(runs);
    same(order, [1, 2, 3, 4]);
  },

  async "a model is explained and profiled"(device) {
    const model = await tw.Model.load(urlOf("small"), { device });
    const { dispatches, weightBytes } = await model.explain({ x0: [2, 24] });
    const kernels = await model.profile((await runsOf("small"))[0].inputs);
    same(
      [kernels.map(({ variant }) => variant), weightBytes >= 2 * 24 * 24 * 4],
      [dispatches.map(({ variant }) => variant), true],
    );
    same(
      // A browser rounds the GPU's times, but a short CPU kernel is repeated until the clock moves.
      kernels.every(({ seconds }) => (device.kind === "cpu" ? seconds > 0 : seconds >= 0)),
      true,
    );
  },

  async "operations take JavaScript's arguments"(device) {
    const of = (values, dtype) => tw.asarray(values, { dtype, device });
    const x = of([
      [3, 1, 2],
      [6, 5, 4],
    ]);
    const image = tw.reshape(x, [1, 1, 2, 3]);
    const picks = of([[2], [0]], "int32");
    const cases = [
      [
        tw.transpose(x),
        [
          [3, 6],
          [1, 5],
          [2, 4],
        ],
      ],
      [
        tw.transposeRegions(x, [0], [[1], [0]], [[2], [1]]),
        [
          [1, 2, 0],
          [6, 0, 0],
        ],
      ],
      [tw.subtract(0.5, of([1])), [-0.5]],
      [tw.add(of([2n ** 60n]), 1n), [2n ** 60n + 1n]],
      [
        tw.where(tw.greater(x, 2), x, -1),
        [
          [3, -1, -1],
          [6, 5, 4],
        ],
      ],
      [tw.clip(of([1.5, 9], "float16"), 0, 2), [1.5, 2]],
      [tw.logicalNot(of([true, false])), [false, true]],
      [tw.sum(x, 1, { keepdims: true }), [[6], [15]]],
      [tw.variance(of([1, 3])), 1],
      [tw.softmax(tw.zeros([1, 2], { device })), [[0.5, 0.5]]],
      [tw.round(tw.layerNorm(of([1, 3]), { scale: of([2, 2]), bias: of([1, 0]) })), [-1, 2]],
      [tw.round(tw.groupNorm(of([[1, 3]]), 1)), [[-1, 1]]],
      [tw.matmul(x, of([[1], [0], [0]]), { bias: of([-4]), activation: "relu" }), [[0], [2]]],
      [tw.einsum("ij,ij->i", [x, x]), [14, 77]],
      [tw.conv2d(image, of([[[[1, 1]]]]), { stride: 2, padding: [0, 1] }), [[[[3, 3]]]]],
      [tw.convTranspose(of([[[1, 2]]]), of([[[1, 1]]])), [[[1, 3, 2]]]],
      [tw.maxPool(image, [2, 1]), [[[[6, 5, 4]]]]],
      [tw.resize(of([1, 3]), [3], { alignCorners: true }), [1, 2, 3]],
      [tw.pad(of([1, 2]), [[1, 2]], { mode: "edge" }), [1, 1, 2, 2, 2]],
      [tw.slice(x, [[1], [null, null, -2]]), [[4, 6]]],
      [
        tw.concatenate(tw.split(x, [1], -1).reverse(), 1),
        [
          [1, 2, 3],
          [5, 4, 6],
        ],
      ],
      [tw.take(x, picks), [[2], [3]]],
      [tw.takeAlongAxis(x, picks), [[2], [6]]],
      [
        tw.scatterAlongAxis(x, picks, 0),
        [
          [3, 1, 0],
          [0, 5, 4],
        ],
      ],
      [
        tw.sort(x, 1, { descending: true }),
        [
          [3, 2, 1],
          [6, 5, 4],
        ],
      ],
      [tw.argmin(x, 1), [1n, 2n]],
      [
        tw.cumsum(x, 0),
        [
          [3, 1, 2],
          [9, 6, 6],
        ],
      ],
      [x.strided([2], [3], 4), [1, 5]],
      [tw.negative(of([1, 2, 3], "int8")), [-1, -2, -3]],
      [tw.ones([0, 2], { device }), []],
      [await tw.unique(of([2, 1, 2])), [1, 2]],
      [await tw.argwhere(of([0, 1])), [[1n]]],
    ];
    for (const [result, expected] of cases) same(await result.array(), expected);
    same(tw.multiply(x, 2, { out: x }) === x && (await x.data()), [6, 2, 4, 12, 10, 8]);
  },

  async "bad arguments are named"(device) {
    const x = tw.zeros([2, 3], { device });
    await refuses(() => tw.transpose(x, [0, 0]), "transpose: permutation [0, 0] repeats axis 0");
    await refuses(() => tw.sum(x, 0.5), "sum: an argument is 0.5; it must be an integer");
    await refuses(() => tw.add(x, [1]), "it must be a Tensor");
    await refuses(() => tw.sum(x, 0, { keepDims: true }), 'the option "keepDims" is unknown');
    await refuses(() => tw.asarray([[1], [2, 3]], { device }), "arrays of shape [2, 1]");
    await refuses(
      () => tw.asarray([256], { dtype: "uint8", device }),
      "256 is out of range for uint8",
    );
    await refuses(
      () => tw.asarray(new Float32Array(3), { shape: [2, 2], device }),
      "3 elements were given",
    );
    await refuses(() => tw.zeros([2 ** 20, 2 ** 20], { device }), "bytes");
    x[Symbol.dispose]();
    await refuses(() => tw.exp(x), "exp: a tensor has been disposed");
    await refuses(() => x.data(), "disposed");
  },

  async "memory comes back, disposed or forgotten"(device) {
    const held = () => device.memory().liveBytes;
    const collect = async (isDone) => {
      for (let i = 0; i < 20 && !isDone(); ++i)
        await globalThis
          .gc({ type: "major", execution: "async" })
          .then(() => new Promise((resolve) => setTimeout(resolve, 10)));
    };
    await collect(() => false);
    const before = held();
    tw.asarray(new Uint8Array(2 ** 20), { device }).dispose();
    same(held(), before);
    tw.asarray(new Uint8Array(2 ** 20), { device });
    same(held(), before + 2 ** 20);
    await collect(() => held() === before);
    same(held(), before);
  },
};

export const onWebGpu = {
  async "a prepared model compiles nothing at any length"(device) {
    const model = await tw.Model.load(urlOf("small"), { device });
    await model.prepare({ x0: [1, 24] }, { x0: [300, 24] });
    for (const rows of [1, 3, 37, 290]) {
      const x0 = { data: new Float32Array(rows * 24), shape: [rows, 24] };
      same((await countCalls(async () => (await model.run({ x0 })).x2.data())).shaders, 0);
    }
    await replay(model, "small");
    model.dispose();
  },

  async "a model larger than the heap streams to the GPU"(device) {
    const model = await tw.Model.load(urlOf("large"), { device });
    await replay(model, "large");
    const { weightBytes } = await model.explain({ x0: [2, 1024] });
    same([weightBytes >= 96 * 2 ** 20, device.memory().heapBytes < weightBytes / 3], [true, true]);
    model.dispose();
  },

  async "the caller's device and buffers serve"() {
    const gpuDevice = await (await navigator.gpu.requestAdapter()).requestDevice();
    const device = await tw.Device.open("webgpu", { gpuDevice });
    same([device.gpuDevice === gpuDevice, device.features], [true, []]);
    const create = (
      size,
      usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
    ) => gpuDevice.createBuffer({ size, usage });
    const wrap = (buffer) =>
      tw.Tensor.fromGPUBuffer(buffer, { dtype: "float32", shape: [2, 3], device });
    const buffer = create(32);
    gpuDevice.queue.writeBuffer(buffer, 0, Float32Array.of(1, 2, 3, 4, 5, 6));
    tw.flip(wrap(buffer), 1, { out: wrap(buffer) });
    const result = await tw.add(wrap(buffer), 1).toGPUBuffer();
    const staging = create(24, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
    const encoder = gpuDevice.createCommandEncoder();
    encoder.copyBufferToBuffer(result, 0, staging, 0, 24);
    gpuDevice.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    same(new Float32Array(staging.getMappedRange()), [4, 3, 2, 7, 6, 5]);
    await refuses(() => wrap(create(24)), "it needs 32");
    await refuses(() => wrap(create(32, GPUBufferUsage.COPY_SRC)), "must include STORAGE");

    // Work that WebGPU drops must not pass for a result.
    const doomed = wrap(buffer);
    buffer.destroy();
    await refuses(() => tw.add(doomed, 1).data(), "webgpu failed", "device_lost");
  },

  async "subgroups stay unused where WGSL has no subgroup_id"() {
    const requestAdapter = (options) => navigator.gpu.requestAdapter(options);
    const gpuDevice = await (
      await requestAdapter()
    ).requestDevice({ requiredFeatures: ["subgroups"] });
    tw.configure({ gpu: { requestAdapter, wgslLanguageFeatures: new Set() } });
    try {
      same((await tw.Device.open("webgpu", { gpuDevice })).features, []);
    } finally {
      tw.configure({ gpu: navigator.gpu });
    }
  },
};
