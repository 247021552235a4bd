// The checks of tw.compile, which run in a page.

import { countCalls } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import { refuses, same } from "./support.js";

const [HEIGHT, WIDTH, MEAN, STD] = [20, 30, [1, 2, 3], [0.5, 2, 4]];
const PIXELS = Uint8Array.from({ length: HEIGHT * WIDTH * 3 }, (_, i) => (i * 7) % 251);

function preprocessing(device) {
  const [mean, std] = [MEAN, STD].map((values) => tw.asarray(values, { shape: [3, 1, 1], device }));
  const image = tw.asarray(PIXELS, { shape: [HEIGHT, WIDTH, 3], device });
  const prepare = tw.compile((pixels) => {
    const crop = tw.slice(pixels, [
      [2, 19],
      [5, 25],
    ]);
    const planes = tw.divide(tw.astype(tw.transpose(crop, [2, 0, 1]), "float32"), 256);
    return tw.divide(tw.subtract(planes, mean), std);
  });
  return () => prepare(image);
}

export const everywhere = {
  async "a compiled function crops, transposes and normalises"(device) {
    const wanted = [];
    for (let c = 0; c < 3; ++c)
      for (let y = 2; y < 19; ++y)
        for (let x = 5; x < 25; ++x)
          wanted.push((PIXELS[(y * WIDTH + x) * 3 + c] / 256 - MEAN[c]) / STD[c]);
    const result = preprocessing(device)();
    same([result.shape, await result.data()], [[3, 17, 20], wanted]);
  },

  async "a function is traced once for each signature"(device) {
    let traces = 0;
    const double = tw.compile((x) => tw.add(x, x));
    const both = tw.compile((x, by) => (++traces, [tw.multiply(double(x), by), tw.sum(x)]));
    const run = (values, by) =>
      Promise.all(both(tw.asarray(values, { device }), by).map((x) => x.array()));
    same(await run([1, 2], 3), [[6, 12], 3]);
    same([await run([5, 0], 3), traces], [[[30, 0], 5], 1]);
    same([await run([5, 0], 1), await run([4], 1), traces], [[[10, 0], 5], [[8], 4], 3]);
    both.dispose();
    same([await run([4], 1), traces], [[[8], 4], 4]);
  },

  async "what cannot be traced is named"(device) {
    const x = tw.asarray([1, 2], { device });
    let kept, reading, counting;
    tw.compile((y) => ((reading = y.data()), (counting = tw.unique(y)), (kept = y)))(x);
    await Promise.all([
      refuses(() => reading, "a traced tensor has a shape and a type, but no elements"),
      refuses(() => counting, "unique: the size of its result depends on the elements"),
    ]);
    await refuses(() => tw.exp(kept), "exp: a tensor is a stand-in from another call");
    await refuses(() => tw.compile((y) => tw.exp(y, { out: x }))(x), "cannot write to out");
    await refuses(() => tw.compile(async (y) => y)(x), "and not be async");
    await refuses(() => tw.compile((y) => y)(x, { x }), "an argument is an object");
  },
};

export const onWebGpu = {
  async "compiled preprocessing is one dispatch"(device) {
    const run = preprocessing(device);
    await run().data();
    same((await countCalls(() => run().data())).dispatches, 1);
  },
};
