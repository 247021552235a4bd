// What Firefox and Deno are asked to do besides the suite.

import { ARRAYS } from "/dist/dtype.js";
import * as tw from "/dist/index.js";
import { matches } from "../support.js";
import { multiplyOnThreads } from "../thread-program.js";

/** The device that each name opens, and the WGSL extensions. */
export async function survey() {
  const { kind } = await tw.Device.open();
  const extensions = [...(navigator.gpu?.wgslLanguageFeatures ?? [])];
  return { automatic: kind, all: await tw.devices(), extensions };
}

export const onThreads = (threads) => multiplyOnThreads(tw, threads);

/** An isolated page's heap is shared memory, which not every WebGPU takes. */
export async function negateOn(name) {
  return tw.negative(tw.asarray([1, 2], { device: await tw.Device.open(name) })).array();
}

/** How many reads came back before the first submission that followed their `mapAsync`. */
export async function readsLeftToTheTimer(count) {
  const device = await tw.Device.open("webgpu");
  const { mapAsync } = GPUBuffer.prototype;
  const { submit } = GPUQueue.prototype;
  let [isLeft, left] = [false, 0];
  GPUBuffer.prototype.mapAsync = function (...parameters) {
    isLeft = true;
    return mapAsync.apply(this, parameters);
  };
  GPUQueue.prototype.submit = function (commands) {
    isLeft = false;
    submit.call(this, commands);
  };
  for (let i = 0; i < count; i++) {
    await tw.negative(tw.asarray([i], { device })).array();
    left += isLeft;
  }
  return left;
}

/** Repeats the runs that record.py has kept. */
export async function replayTrial(trial, device) {
  const folder = `/recorded/${trial}/`;
  const { tolerance, runs } = await (await fetch(`${folder}runs.json`)).json();
  const read = async ({ dtype, shape, file }) => {
    const data = new ARRAYS[dtype](await (await fetch(folder + file)).arrayBuffer());
    return { dtype, shape, data };
  };
  for (const file in runs) {
    using model = await tw.Model.load(folder + file, { device });
    for (const { inputs, outputs } of runs[file]) {
      for (const name in inputs) inputs[name] = await read(inputs[name]);
      const results = await model.run(inputs);
      for (const name in outputs) {
        using result = results[name];
        await matches(result, await read(outputs[name]), `${file}: ${name}`, tolerance);
      }
    }
  }
}
