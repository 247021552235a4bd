// Each library's way to run a case with its data on the device. The peers are fetched when first needed.

import * as tw from "tilewright";
import type { Case } from "./cases.js";
import { countOf, writeModel } from "../onnx.js";

export interface Entry {
  run(): Promise<unknown> | void;
  wait(): Promise<unknown>;
  read(): Promise<ArrayLike<number>>;
  dispose(): Promise<void> | void;
}

type Contestant = (
  test: Case,
  inputs: Float32Array<ArrayBuffer>[],
  kind: "webgpu" | "cpu",
) => Promise<Entry>;

const ours: Contestant = async (test, inputs, kind) => {
  const device = await tw.Device.open(kind);
  const [a, b] = inputs.map((data, i) => tw.asarray(data, { shape: test.shapes[i], device }));
  const out = tw.zeros(test.resultShape, { device });
  const calls = {
    Transpose: () => tw.transpose(a, test.axes, { out }),
    Add: () => tw.add(a, b, { out }),
    Softmax: () => tw.softmax(a, -1, { out }),
    MatMul: () => tw.matmul(a, b, { out }),
  };
  return {
    run: () => void calls[test.op](),
    wait: () => device.synchronize(),
    read: () => out.data() as Promise<Float32Array>,
    dispose: () => [a, b, out].forEach((tensor) => tensor?.dispose()),
  };
};

async function modelOf(test: Case): Promise<[ArrayBuffer, names: string[]]> {
  const names = ["a", "b"].slice(0, test.shapes.length);
  const model = writeModel(
    [{ op: test.op, inputs: names, output: "y", attributes: test.axes && { perm: test.axes } }],
    Object.fromEntries(names.map((name, i) => [name, test.shapes[i]])),
    test.resultShape,
  );
  return [await model.arrayBuffer(), names];
}

// It has no tensors of its own on the CPU, so each run copies them in and out.
const onnxRuntimeOnCpu: Contestant = async (test, inputs) => {
  const [ort, [model, names]] = await Promise.all([import("onnxruntime-web/wasm"), modelOf(test)]);
  const session = await ort.InferenceSession.create(model);
  const feeds = Object.fromEntries(
    names.map((name, i) => [name, new ort.Tensor(inputs[i], test.shapes[i])]),
  );
  let result: Float32Array;
  return {
    run: async () => (result = (await session.run(feeds)).y.data as Float32Array),
    wait: async () => {},
    read: async () => result,
    dispose: () => session.release(),
  };
};

// With buffers of ours for the inputs and the output. Its graph capture fails on those.
const onnxRuntime: Contestant = async (test, inputs, kind) => {
  if (kind === "cpu") return onnxRuntimeOnCpu(test, inputs, kind);
  const [ort, [model, names]] = await Promise.all([
    import("onnxruntime-web/webgpu"),
    modelOf(test),
  ]);
  const session = await ort.InferenceSession.create(model, {
    executionProviders: ["webgpu"],
    preferredOutputLocation: "gpu-buffer",
  });
  const device = await ort.env.webgpu.device;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const tensors = [...test.shapes, test.resultShape].map((dims, i) => {
    const buffer = device.createBuffer({ size: Math.ceil(countOf(dims) / 4) * 16, usage });
    if (inputs[i]) device.queue.writeBuffer(buffer, 0, inputs[i]);
    return ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims });
  });
  const feeds = Object.fromEntries(names.map((name, i) => [name, tensors[i]]));
  const y = tensors.at(-1)!;
  return {
    run: () => session.run(feeds, { y }),
    wait: () => device.queue.onSubmittedWorkDone(),
    async read() {
      const staging = device.createBuffer({
        size: y.gpuBuffer.size,
        usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
      });
      const encoder = device.createCommandEncoder();
      encoder.copyBufferToBuffer(y.gpuBuffer, 0, staging, 0, staging.size);
      device.queue.submit([encoder.finish()]);
      await staging.mapAsync(GPUMapMode.READ);
      const values = new Float32Array(staging.getMappedRange().slice(0));
      staging.destroy();
      return values;
    },
    async dispose() {
      await session.release();
      for (const tensor of tensors) tensor.gpuBuffer.destroy();
    },
  };
};

const tensorFlow: Contestant = async (test, inputs) => {
  const [tf] = await Promise.all([
    import("@tensorflow/tfjs-core"),
    import("@tensorflow/tfjs-backend-webgpu"),
  ]);
  if (!(await tf.setBackend("webgpu"))) throw new Error("its WebGPU back end did not start");
  tf.env().set("WEBGPU_CPU_FORWARD", false); // Small tensors would otherwise stay on the CPU.
  const backend = tf.backend() as import("@tensorflow/tfjs-backend-webgpu").WebGPUBackend;
  const [a, b] = inputs.map((data, i) => tf.tensor(data, test.shapes[i]));
  const calls = {
    Transpose: () => tf.transpose(a, test.axes),
    Add: () => tf.add(a, b),
    Softmax: () => tf.softmax(a),
    MatMul: () => tf.matMul(a, b),
  };
  let result = calls[test.op]();
  return {
    run() {
      result.dispose();
      result = calls[test.op]();
    },
    wait() {
      backend.ensureCommandEncoderReady();
      backend.endComputePassEncoder();
      backend.submitQueue();
      return backend.queue.onSubmittedWorkDone();
    },
    read: () => result.data(),
    dispose: () => tf.dispose([a, b, result]),
  };
};

export const CONTESTANTS = {
  Tilewright: ours,
  "onnxruntime-web": onnxRuntime,
  "TensorFlow.js": tensorFlow,
};
