// The checks of tilewright/onnxruntime that run in a page, on each device.

import { countCalls } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import * as ort from "/dist/onnxruntime/index.js";
import { matches, refuses, runsOf, same, urlOf } from "./support.js";

const providerOf = (device) => ({
  executionProviders: [device.kind === "cpu" ? "wasm" : "webgpu"],
});

const feedsOf = (inputs) =>
  Object.fromEntries(
    Object.entries(inputs).map(([name, x]) => [name, new ort.Tensor(x.dtype, x.data, x.shape)]),
  );

async function agrees(tensor, expected) {
  const device = await tw.Device.open("cpu");
  await matches(tw.asarray(tensor.data, { shape: tensor.dims, device }), expected);
}

/** Decodes as Transformers.js does, and gives the calls of the last token. */
async function decode(device, layers) {
  const { prompt, logits } = await (await fetch(`/fixtures/deep${layers}.json`)).json();
  const parts = [...Array(layers).keys()].flatMap((i) => [`${i}.key`, `${i}.value`]);
  const session = await ort.InferenceSession.create(urlOf(`deep${layers}`), {
    ...providerOf(device),
    preferredOutputLocation: Object.fromEntries(parts.map((x) => [`present.${x}`, "gpu-buffer"])),
  });
  const feeds = Object.fromEntries(
    parts.map((x) => [`past_key_values.${x}`, new ort.Tensor("float32", [], [1, 1, 0, 16])]),
  );
  let [ids, length, counts] = [prompt, 0];
  for (const right of logits) {
    length += ids.length;
    feeds.input_ids = new ort.Tensor("int64", ids, [1, ids.length]);
    feeds.attention_mask = new ort.Tensor("int64", Array(length).fill(1), [1, length]);
    let outputs;
    counts = await countCalls(async () => (outputs = await session.run(feeds)));
    const data = Float32Array.from(right);
    await agrees(outputs.logits, { dtype: "float32", shape: [1, 1, 64], data });
    for (const part of parts) {
      feeds[`past_key_values.${part}`].dispose();
      feeds[`past_key_values.${part}`] = outputs[`present.${part}`];
    }
    ids = [right.indexOf(Math.max(...right))];
  }
  await session.release();
  return counts;
}

export const everywhere = {
  async "onnxruntime-web's calls work"(device) {
    const session = await ort.InferenceSession.create(urlOf("small"), providerOf(device));
    const [{ inputs, outputs }] = await runsOf("small");
    const feeds = { x0: new ort.Tensor("float32", inputs.x0.data, [2, 24]) };
    const given = new ort.Tensor(new Float32Array(48), [2, 24]);
    same([session.inputNames, session.outputNames], [["x0"], ["x2"]]);
    for (const fetches of [undefined, ["x2"], { x2: given }, { tag: "options" }]) {
      const { x2 } = await session.run(feeds, fetches);
      await matches(tw.asarray(x2.data, { shape: x2.dims, device }), outputs.x2);
    }
    await matches(tw.asarray(given.data, { shape: given.dims, device }), outputs.x2);
    await refuses(() => session.run(feeds, ["x1"]), 'no output "x1"');
    await refuses(() => session.run(feeds, { terminate: true }), "cannot be honoured");
    await session.release();
    await refuses(() => session.run(feeds), "disposed");
    const create = (options) => ort.InferenceSession.create(urlOf("small"), options);
    await refuses(() => create({ executionProviders: ["webnn"] }), 'no provider "webnn"');
    await refuses(() => create({ preferredOutputLocation: "ml-tensor" }), "cannot be honoured");
  },

  async "hints are taken and never refused"(device) {
    const [name] = providerOf(device).executionProviders;
    Object.assign(ort.env.wasm, { numThreads: 4, proxy: true, simd: "relaxed", initTimeout: 9 });
    const session = await ort.InferenceSession.create(urlOf("small"), {
      executionProviders: [{ name, preferredLayout: "NHWC", validationMode: "disabled" }],
      executionMode: "parallel",
      graphOptimizationLevel: "disabled",
      enableCpuMemArena: false,
      enableMemPattern: false,
      intraOpNumThreads: 8,
      extra: { session: { use_ort_model_bytes_directly: "1" } },
    });
    const [{ inputs, outputs }] = await runsOf("small");
    await agrees((await session.run(feedsOf(inputs), { extra: {} })).x2, outputs.x2);
    ort.env.wasm.proxy = false;
  },

  async "with no providers a session takes the CPU"() {
    const session = await ort.InferenceSession.create(urlOf("small"));
    const [{ inputs, outputs }] = await runsOf("small");
    const run = async () => agrees((await session.run(feedsOf(inputs))).x2, outputs.x2);
    same((await countCalls(run)).dispatches, 0);
  },

  async "a tensor's dims can be assigned"(device) {
    const session = await ort.InferenceSession.create(urlOf("small"), providerOf(device));
    const [{ inputs, outputs }] = await runsOf("small");
    const x0 = new ort.Tensor(inputs.x0.data);
    x0.dims = [2, 24];
    await agrees((await session.run({ x0: new Proxy(x0, {}) })).x2, outputs.x2);
    await refuses(() => session.run({ x0: new ort.Tensor(["a"]) }), "is of type string");
  },

  async "images become tensors and come back"() {
    const image = new ImageData(Uint8ClampedArray.of(255, 0, 51, 255, 0, 102, 0, 255), 2, 1);
    const tensor = await ort.Tensor.fromImage(image);
    same([tensor.dims, tensor.data], [[1, 3, 1, 2], Float32Array.of(1, 0, 0, 0.4, 0.2, 0)]);
    same(tensor.toImageData().data, image.data);
    const options = { tensorFormat: "BGR", tensorLayout: "NHWC", dataType: "uint8" };
    same(
      (await ort.Tensor.fromImage(await createImageBitmap(image), options)).data,
      [51, 0, 255, 0, 102, 0],
    );
    same(tensor.toDataURL().startsWith("data:image/png"), true);
  },
};

export const onWebGpu = {
  async "onnxruntime-web's tensors stay on the GPU"(device) {
    const session = await ort.InferenceSession.create(urlOf("decoder"), {
      ...providerOf(device),
      preferredOutputLocation: { k2: "gpu-buffer", v2: "gpu-buffer" },
    });
    let cache = {};
    for (const { inputs, outputs } of await runsOf("decoder")) {
      const feeds = Object.fromEntries(
        Object.entries(inputs).map(([name, x]) => [name, new ort.Tensor(x.dtype, x.data, x.shape)]),
      );
      const { y, k2, v2 } = await session.run({ ...feeds, ...cache });
      same(
        [y.location, k2.location, ort.env.webgpu.device === device.gpuDevice],
        ["cpu", "gpu-buffer", true],
      );
      await matches(tw.asarray(y.data, { shape: y.dims, device }), outputs.y);
      cache = { k: k2, v: ort.Tensor.fromGpuBuffer(v2.gpuBuffer, { dims: v2.dims }) };
    }
    same((await cache.k.getData(true)).length, 2 * 5 * 16);
  },

  async "a steady token waits once, and makes nothing new, however deep the decoder"(device) {
    for (const layers of [2, 48]) {
      const { waits, submissions, buffers, bindGroups, shaders, copies } = await decode(
        device,
        layers,
      );
      same(
        { waits, buffers, bindGroups, shaders },
        { waits: 1, buffers: 0, bindGroups: 0, shaders: 0 },
      );
      // The copies are of the logits, and of the checks of the tokens and of their positions.
      same([layers, Math.max(submissions, 6), Math.max(copies, 3)], [layers, 6, 3]);
    }
  },

  async "the host works out its own sizes, and reads all the outputs at once"(device) {
    const session = await ort.InferenceSession.create(urlOf("masked"), providerOf(device));
    for (const { inputs, outputs } of await runsOf("masked")) {
      let results;
      same((await countCalls(async () => (results = await session.run(feedsOf(inputs))))).waits, 1);
      for (const name in outputs) await agrees(results[name], outputs[name]);
    }
  },

  async "powerPreference reaches the adapter"(device) {
    const { requestAdapter } = GPU.prototype;
    const asked = [];
    GPU.prototype.requestAdapter = function (options) {
      asked.push(options.powerPreference);
      return requestAdapter.call(this, options);
    };
    ort.env.webgpu.powerPreference = "low-power";
    try {
      await ort.InferenceSession.create(urlOf("small"), providerOf(device));
    } finally {
      GPU.prototype.requestAdapter = requestAdapter;
      ort.env.webgpu.powerPreference = undefined;
    }
    same([asked, ort.env.webgpu.device === device.gpuDevice], [["low-power"], false]);
  },
};
