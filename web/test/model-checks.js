// Checks of a run's options, of errors' codes and of memory. They run in a page, on each device.

import * as tw from "/dist/index.js";
import { refuses, replay, same, urlOf } from "./support.js";

const floats = (...values) => ({ data: Float32Array.from(values), shape: [values.length] });
const feedWith = (index) => ({
  x: floats(1, 2, 3),
  ids: { data: BigInt64Array.of(index), shape: [1] },
});

export const everywhere = {
  async "a model has metadata, and inputs with defaults"(device) {
    const model = await tw.Model.load(urlOf("branches"), { device });
    const { producerName, graphName, version, properties } = model.metadata;
    same(
      [producerName, graphName, version, properties],
      ["mill", "pair", 2n ** 53n + 1n, { alphabet: "äb" }],
    );
    same(model.optionalInputs, [{ name: "bias", dtype: "float32", shape: [1] }]);
    same(await (await model.run(feedWith(0n))).sum.data(), [11, 12, 13]);
    same(await (await model.run({ ...feedWith(0n), bias: floats(-1) })).sum.data(), [0, 1, 2]);
    model.dispose();
  },

  async "a run for some outputs leaves the rest of the work undone"(device) {
    const model = await tw.Model.load(urlOf("branches"), { device });
    const results = await model.run(feedWith(7n), { outputs: ["sum"] });
    same([Object.keys(results), await results.sum.data()], [["sum"], [11, 12, 13]]);
    await refuses(async () => (await model.run(feedWith(7n))).sum.data(), "Gather");
    await refuses(() => model.run(feedWith(0n), { outputs: ["z"] }), 'no output "z"');
    model.dispose();
  },

  async "a run writes to the caller's tensors"(device) {
    const model = await tw.Model.load(urlOf("branches"), { device });
    const [x, picked] = [[1, 2, 3], [0]].map((values) => tw.asarray(values, { device }));
    const results = await model.run({ ...feedWith(2n), x }, { out: { sum: x, picked } });
    same([results.sum === x, await x.data(), await picked.data()], [true, [11, 12, 13], [3]]);
    await refuses(() => model.run(feedWith(0n), { out: { sum: picked } }), "must match the result");
    model.dispose();
  },

  async "errors have codes"(device) {
    const load = (source) => tw.Model.load(source, { device });
    await refuses(() => load(urlOf("missing")), "cannot fetch", "file");
    await refuses(() => load(Uint8Array.of(1, 2, 3)), "cannot load", "invalid_model");
    await refuses(() => tw.Device.open("tpu"), "unknown", "no_such_device");
    await refuses(() => tw.zeros([2 ** 20, 2 ** 20], { device }), "bytes", "out_of_memory");
    await refuses(() => tw.zeros([-1], { device }), "negative", "invalid_argument");
  },

  async "idle memory is given back, and can be bounded"(device) {
    const idle = () => device.memory().pooledBytes;
    const churn = () => tw.asarray(new Uint8Array(2 ** 21), { device }).dispose();
    const model = await tw.Model.load(urlOf("small"), { device });
    churn();
    same(idle() >= 2 ** 21, true);
    device.releaseMemory();
    same(idle(), 0);
    await replay(model, "small");
    churn();
    model.dispose();
    same(idle(), 0);
    device.setCacheLimit(2 ** 20);
    churn();
    same(idle(), 0);
    device.setCacheLimit();
  },
};
