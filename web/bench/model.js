// Runs a model through the JavaScript package.
import { readFileSync, writeFileSync } from "node:fs";
import { ARRAYS } from "../dist/dtype.js";
import * as tw from "../dist/index.js";
import { gpu, serve } from "./serve.js";

tw.configure({ gpu });
let model, inputs;

const firstOutput = async () => Object.values(await model.run(inputs))[0];

await serve({
  async load({ path, files }) {
    model = await tw.Model.load(path, { device: "webgpu" });
    const tensors = files.map(({ name, file, dtype, shape }) => [
      name,
      tw.asarray(new ARRAYS[dtype](new Uint8Array(readFileSync(file)).buffer), {
        shape,
        device: model.device,
      }),
    ]);
    inputs = Object.fromEntries(tensors);
  },

  async run(count) {
    for (let i = 0; i < count; ++i)
      Object.values(await model.run(inputs)).forEach((output) => output.dispose());
    await model.device.synchronize();
  },

  read: async (path) => writeFileSync(path, await (await firstOutput()).data()),
});
