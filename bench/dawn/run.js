// Runs generated WGSL on Dawn, which can enable matrix units. Each line of standard input is a JSON
// request, and gets one line in reply.
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import { create, globals } from "webgpu";

const { GPUBufferUsage: Usage, GPUMapMode } = globals;
const toggles =
  "allow_unsafe_apis,vulkan_enable_f16_on_nvidia,disable_robustness,disable_workgroup_init";
const gpu = create([`enable-dawn-features=${toggles}`]);
const adapter = await gpu.requestAdapter({
  powerPreference: "high-performance",
});
const limits = [
  "maxComputeWorkgroupStorageSize",
  "maxStorageBufferBindingSize",
  "maxBufferSize",
];
const device = await adapter.requestDevice({
  requiredFeatures: [
    "shader-f16",
    "subgroups",
    "chromium-experimental-subgroup-matrix",
  ],
  requiredLimits: Object.fromEntries(
    limits.map((name) => [name, adapter.limits[name]]),
  ),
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
  // The sides of the matrices that multiply f16 into f32 sums.
  sides: () =>
    [...adapter.info.subgroupMatrixConfigs]
      .filter(
        (c) =>
          c.componentType === "f16" &&
          c.resultComponentType === "f32" &&
          c.M === c.N &&
          c.N === c.K,
      )
      .map((c) => c.M),

  // The inputs, and last the output.
  load(paths) {
    tensors = paths.map((path) =>
      upload(
        readFileSync(path),
        Usage.STORAGE | Usage.COPY_SRC | Usage.COPY_DST,
      ),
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

for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  device.pushErrorScope("validation");
  const value = await requests[name](argument);
  const error = await device.popErrorScope();
  process.stdout.write(JSON.stringify({ value, error: error?.message }) + "\n");
}
// Dawn lives for as long as `gpu` is reachable, and keeps the process alive.
process.exit(gpu ? 0 : 1);
