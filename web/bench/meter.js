// Counts what a page asks of WebGPU, and times its compute passes on the device.

import { promptly } from "../dist/waiting.js";
import { milliseconds } from "./timing.js";

const COUNTED = {
  waits: [
    ["GPUBuffer", "mapAsync"],
    ["GPUQueue", "onSubmittedWorkDone"],
  ],
  reads: [["GPUBuffer", "mapAsync"]],
  buffers: [["GPUDevice", "createBuffer"]],
  textures: [["GPUDevice", "createTexture"]],
  bindGroups: [["GPUDevice", "createBindGroup"]],
  copies: [["GPUCommandEncoder", "copyBufferToBuffer"]],
  dispatches: [
    ["GPUComputePassEncoder", "dispatchWorkgroups"],
    ["GPUComputePassEncoder", "dispatchWorkgroupsIndirect"],
  ],
  shaders: [["GPUDevice", "createShaderModule"]],
};
const MAX_PASSES = 2048;

/** While `action` runs, each method's arguments go through its function, which may change them. */
async function watching(watches, action) {
  const originals = watches.map(([owner, method, see]) => {
    const prototype = globalThis[owner]?.prototype ?? {};
    const original = prototype[method];
    prototype[method] = function (...parameters) {
      see(parameters);
      return original.apply(this, parameters);
    };
    return () => (prototype[method] = original);
  });
  try {
    await action();
  } finally {
    for (const restore of originals.reverse()) restore();
  }
}

export async function countCalls(action) {
  const counts = { shaderBytes: 0, submissions: 0 };
  const watches = Object.entries(COUNTED).flatMap(([name, methods]) => {
    counts[name] = 0;
    return methods.map((method) => [...method, () => ++counts[name]]);
  });
  watches.push([
    "GPUDevice",
    "createShaderModule",
    ([{ code }]) => (counts.shaderBytes += code.length),
  ]);
  // An empty one only has Firefox look at its device.
  watches.push(["GPUQueue", "submit", ([commands]) => (counts.submissions += commands.length > 0)]);
  await watching(watches, action);
  return counts;
}

/** Repeats `action` until a second has passed with no new shader, and gives its longest time. */
export async function settle(action, mostMilliseconds = 6000) {
  const began = performance.now();
  let [last, longest] = [began, 0];
  const see = () => (last = performance.now());
  await watching([["GPUDevice", "createShaderModule", see]], async () => {
    for (let now = began; now - last < 1000 && now - began < mostMilliseconds; ) {
      const taken = await milliseconds(action);
      [longest, now] = [Math.max(longest, taken), performance.now()];
    }
  });
  return longest;
}

/** From now on, the bytes of the buffers that have been made and not destroyed, and their peak. */
export function watchBuffers() {
  const bytes = { live: 0, peak: 0 };
  const { createBuffer } = GPUDevice.prototype;
  const { destroy } = GPUBuffer.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    bytes.peak = Math.max(bytes.peak, (bytes.live += descriptor.size));
    return createBuffer.call(this, descriptor);
  };
  GPUBuffer.prototype.destroy = function () {
    bytes.live -= this.size;
    destroy.call(this);
  };
  return bytes;
}

/** The longest time between two frames of a changing page while `action` runs. */
export async function longestFrame(action) {
  let isGoing = true;
  let last = await new Promise(requestAnimationFrame);
  let longest = 0;
  const work = action().finally(() => (isGoing = false));
  while (isGoing) {
    document.body.textContent = last;
    const now = await new Promise(requestAnimationFrame);
    [longest, last] = [Math.max(longest, now - last), now];
  }
  await work;
  return longest;
}

/** Nothing if the device has no timestamps. */
export async function kernelMilliseconds(device, action) {
  if (!device.features.has("timestamp-query")) return undefined;
  const querySet = device.createQuerySet({ type: "timestamp", count: 2 * MAX_PASSES });
  let used = 0;
  const stamp = (parameters) => {
    const ends = { beginningOfPassWriteIndex: used++, endOfPassWriteIndex: used++ };
    if (used <= 2 * MAX_PASSES) parameters[0] = { timestampWrites: { querySet, ...ends } };
  };
  await watching([["GPUCommandEncoder", "beginComputePass", stamp]], action);
  if (used === 0 || used > 2 * MAX_PASSES) return undefined;
  const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const [resolved, staging] = [QUERY_RESOLVE | COPY_SRC, COPY_DST | MAP_READ].map((usage) =>
    device.createBuffer({ size: 8 * used, usage }),
  );
  const encoder = device.createCommandEncoder();
  encoder.resolveQuerySet(querySet, 0, used, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, staging, 0, 8 * used);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const stamps = new BigInt64Array(staging.getMappedRange());
  return Number(stamps.reduce((sum, time, i) => (i % 2 ? sum + time : sum - time), 0n)) / 1e6;
}

/** The least that the browser takes: empty kernels between a write and a read of these sizes. */
export function emptyRun(device, dispatches, bytesUp, bytesDown) {
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const [up, down] = [bytesUp, bytesDown].map((bytes) => 4 * Math.ceil(bytes / 4));
  const size = Math.max(up, down);
  const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  const staging = device.createBuffer({ size: down, usage: COPY_DST | MAP_READ });
  const code = `@group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size(1) fn main() { data[0] += 1u; }`;
  const compute = { module: device.createShaderModule({ code }) };
  const pipeline = device.createComputePipeline({ layout: "auto", compute });
  const entries = [{ binding: 0, resource: { buffer } }];
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const input = new Uint8Array(up);
  return async () => {
    device.queue.writeBuffer(buffer, 0, input);
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (let i = 0; i < dispatches; ++i) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(1);
    }
    pass.end();
    encoder.copyBufferToBuffer(buffer, 0, staging, 0, down);
    device.queue.submit([encoder.finish()]);
    await promptly(device, staging.mapAsync(GPUMapMode.READ));
    staging.getMappedRange().slice();
    staging.unmap();
  };
}
