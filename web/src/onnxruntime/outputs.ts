// Hands out a run's result that stays on the GPU, or that was lost with it.

import { ARRAYS } from "../dtype.js";
import { reshape } from "../generated.js";
import { roundUp, Usage } from "../queue.js";
import { call } from "../runtime.js";
import type { Tensor as DeviceTensor } from "../tensor.js";
import { AnyTensor } from "./tensor.js";

/**
 * A row-major copy of a KV cache, whose heads each have room after their positions. It is submitted
 * at once, since the caller may use the buffer at once, and so cannot wait for a kernel to compile.
 */
function copyOfCache(cache: DeviceTensor): GPUBuffer {
  const { queue } = cache.device.bridge!;
  const [batch, heads, positions, features] = cache.shape;
  const width = ARRAYS[cache.dtype].BYTES_PER_ELEMENT;
  const [bytes, pitch] = [
    positions * features * width,
    call<number[]>("strides_of", cache)[1] * width,
  ];
  const size = roundUp(Math.max(batch * heads * bytes, 1), 16);
  const copy = queue.createBuffer(size, Usage.Storage | Usage.CopySource | Usage.CopyTarget);
  const encoder = queue.device.createCommandEncoder();
  for (let head = 0; head < batch * heads; ++head)
    encoder.copyBufferToBuffer(cache.buffer, head * pitch, copy, head * bytes, bytes);
  queue.watch("validation", () => queue.device.queue.submit([encoder.finish()]));
  return copy;
}

/** Any use of it throws the error. */
export function lostWith(error: unknown): AnyTensor {
  return new Proxy(AnyTensor.prototype, {
    getPrototypeOf: (prototype) => prototype,
    get() {
      throw error;
    },
  });
}

/** It takes over `result`, whose work must be submitted before the caller sees it. */
export function keptOnGpu(result: DeviceTensor): AnyTensor {
  const { dtype, shape, device } = result;
  // A copy between buffers moves whole words.
  const isOdd = (shape.at(-1)! * ARRAYS[dtype].BYTES_PER_ELEMENT) % 4 !== 0;
  const plain = result.isPlain ? result : isOdd ? reshape(result, shape) : undefined;
  let copy: GPUBuffer | undefined;
  const onGpu = {
    tensor: result,
    buffer: () => plain?.expose() ?? (copy ??= copyOfCache(result)),
    download: () => result.data(),
    dispose() {
      result.dispose();
      plain?.dispose();
      if (copy) device.bridge!.queue.destroy(() => copy!);
    },
  };
  return AnyTensor.on(onGpu, dtype, [...shape]);
}
