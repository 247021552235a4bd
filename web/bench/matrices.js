// Runs single launches of generated WGSL on Dawn, which can enable matrix units.
import { readFileSync, writeFileSync } from "node:fs";
import { globals } from "webgpu";
import { gpu, serve } from "./serve.js";

const { GPUBufferUsage: Usage, GPUMapMode } = globals;
const adapter = await gpu.requestAdapter({
  powerPreference: "high-performance",
});
const limits = ["maxComputeWorkgroupStorageSize", "maxStorageBufferBindingSize", "maxBufferSize"];
const device = await adapter.requestDevice({
  requiredFeatures: ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"],
  requiredLimits: Object.fromEntries(limits.map((name) => [name, adapter.limits[name]])),
});

function upload(bytes, usage) {
  const buffer = device.createBuffer({
    size: Math.ceil(bytes.byteLength / 16) * 16,
    usage,
    mappedAtCreation: true,
  });
  new Uint8Array(buffer.getMappedRange()).set(bytes);
  buffer.unmap();
  return buffer;
}

let tensors, pipeline, bindings, grid;

const requests = {
  // Those with f32 sums, as the planner takes them. The largest of f16 is first.
  shapes() {
    const { subgroupMatrixConfigs: all, subgroupMinSize, subgroupMaxSize } = adapter.info;
    return [16, 32].flatMap((bits) =>
      [...all]
        .filter((c) => c.componentType === `f${bits}` && c.resultComponentType === "f32")
        .sort((a, b) => b.M * b.N * b.K - a.M * a.N * a.K)
        .map((c) => [c.M, c.N, c.K, subgroupMinSize, subgroupMaxSize, bits]),
    );
  },

  // The inputs, and last the output.
  load(paths) {
    tensors = paths.map((path) =>
      upload(readFileSync(path), Usage.STORAGE | Usage.COPY_SRC | Usage.COPY_DST),
    );
  },

  use([code, words, size]) {
    pipeline = device.createComputePipeline({
      layout: "auto",
      compute: { module: device.createShaderModule({ code }) },
    });
    const buffers = [
      upload(new Uint8Array(new Uint32Array(words).buffer), Usage.UNIFORM),
      ...tensors,
    ];
    bindings = device.createBindGroup({
      layout: pipeline.getBindGroupLayout(0),
      entries: buffers.map((buffer, binding) => ({
        binding,
        resource: { buffer },
      })),
    });
    grid = size;
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(tensors.at(-1));
    device.queue.submit([encoder.finish()]);
  },

  async run(count) {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    for (let i = 0; i < count; i++) pass.dispatchWorkgroups(...grid);
    pass.end();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
  },

  async read(path) {
    const output = tensors.at(-1);
    const staging = device.createBuffer({
      size: output.size,
      usage: Usage.MAP_READ | Usage.COPY_DST,
    });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(output, 0, staging, 0, output.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    writeFileSync(path, new Uint8Array(staging.getMappedRange()));
    staging.destroy();
  },
};

await serve(requests, async (answer) => {
  device.pushErrorScope("validation");
  const value = await answer();
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);
  return value;
});
