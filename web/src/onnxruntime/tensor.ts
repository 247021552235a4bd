// onnxruntime-web's Tensor: host data, or a tensor on the GPU.

import { ARRAYS, type DType, type TypedArray, typesOf } from "../dtype.js";
import { checkOptions, fail } from "../error.js";
import type { Tensor as DeviceTensor } from "../tensor.js";

type Values = TypedArray | readonly (number | bigint | boolean)[];

// Where the language has it, onnxruntime-web gives float16 as numbers, and else as bits.
const Halves = (globalThis as { Float16Array?: Uint16ArrayConstructor }).Float16Array;

function typed(type: DType, values: Values): TypedArray {
  const Holder =
    (type === "float16" && Halves) ||
    (ARRAYS[type] ?? fail(`Tensor: the type "${type}" is not supported`));
  if (ArrayBuffer.isView(values)) {
    if (!typesOf(values).includes(type))
      fail(`Tensor: a ${values.constructor.name} cannot hold ${type}`);
    return values instanceof Holder
      ? values
      : new Holder(values.buffer as ArrayBuffer, values.byteOffset, values.length);
  }
  if (type.endsWith("float16") && Holder === Uint16Array)
    fail(`Tensor: ${type} must be given as a Uint16Array of its bits`);
  const array = new Holder(values.length);
  values.forEach((value, i) => (array[i] = type.endsWith("int64") ? BigInt(value) : Number(value)));
  return array;
}

/** @internal */
export interface OnGpu {
  buffer: GPUBuffer;
  /** Absent if the buffer is the caller's. */
  tensor?: DeviceTensor;
  download?: () => Promise<TypedArray>;
  dispose?: () => void;
}

export class Tensor {
  readonly type: DType;
  #dims: readonly number[];
  #data?: TypedArray;
  /** @internal */
  onGpu?: OnGpu;

  constructor(type: DType, data: Values, dims?: readonly number[]);
  constructor(data: Values, dims?: readonly number[]);
  constructor(first: DType | Values, second?: Values, third?: readonly number[]) {
    const [data, dims] = (typeof first === "string" ? [second, third] : [first, second]) as [
      Values,
      number[]?,
    ];
    this.type =
      typeof first === "string"
        ? first
        : ArrayBuffer.isView(first)
          ? typesOf(first)[0]
          : typeof first[0] === "boolean"
            ? "bool"
            : fail("Tensor: an array of numbers needs a type before it");
    this.#data = typed(this.type, data);
    this.#dims = dims ?? [data.length];
    if (this.size !== data.length)
      fail(
        `Tensor: ${data.length} elements were given, where dims [${this.dims.join(", ")}] need ${this.size}`,
      );
  }

  /** The buffer must belong to `env.webgpu.device`. */
  static fromGpuBuffer(
    buffer: GPUBuffer,
    options: {
      dims: readonly number[];
      dataType?: DType;
      download?: () => Promise<TypedArray>;
      dispose?: () => void;
    },
  ): Tensor {
    checkOptions("fromGpuBuffer", options, ["dims", "dataType", "download", "dispose"]);
    const { dims, dataType = "float32", download, dispose } = options;
    const tensor = new Tensor(dataType, new ARRAYS[dataType](0));
    tensor.#dims = dims;
    tensor.#data = undefined;
    tensor.onGpu = { buffer, download, dispose };
    return tensor;
  }

  get dims(): readonly number[] {
    return this.#dims;
  }

  get size(): number {
    return this.dims.reduce((count, size) => count * size, 1);
  }

  get location(): "cpu" | "gpu-buffer" | "none" {
    return this.#data ? "cpu" : this.onGpu ? "gpu-buffer" : "none";
  }

  get data(): TypedArray {
    return (
      this.#data ??
      fail(
        this.onGpu ? "the tensor is on the GPU; await getData()" : "the tensor has been disposed",
      )
    );
  }

  get gpuBuffer(): GPUBuffer {
    return this.onGpu?.buffer ?? fail("the tensor is not on the GPU");
  }

  async getData(releaseData = false): Promise<TypedArray> {
    if (this.#data || !this.onGpu) return this.data;
    const download = this.onGpu.download ?? fail("the tensor was made with no download function");
    const data = typed(this.type, await download());
    if (releaseData) this.dispose();
    return (this.#data = data);
  }

  reshape(dims: readonly number[]): Tensor {
    return new Tensor(this.type, this.data, dims);
  }

  dispose(): void {
    this.onGpu?.dispose?.();
    this.#data = this.onGpu = undefined;
  }
}
