// onnxruntime-web's Tensor: host data, or a tensor on the GPU.

import { ARRAYS, type DType, type TypedArray, typesOf } from "../dtype.js";
import { fail } from "../error.js";
import type { Global, GpuBuffer } from "../globals.js";
import type { Tensor as DeviceTensor } from "../tensor.js";
import type { TensorFromImageDataOptions, TensorToImageDataOptions } from "./image-types.js";
import { fromImage, toDataUrl, toImageData } from "./images.js";
import type * as types from "./tensor-types.js";

type Data = TypedArray | string[];
type Values = Data | readonly (number | bigint | boolean)[];

// Where the language has it, onnxruntime-web gives float16 as numbers, and else as bits.
const Halves = (globalThis as { Float16Array?: Uint16ArrayConstructor }).Float16Array;

function typed(type: types.Type, values: Values): Data {
  if (type === "string") return values as string[];
  const held = type.replace(/int4$/, "int8") as DType;
  const Holder =
    (type === "float16" && Halves) ||
    (ARRAYS[held] ?? fail(`Tensor: the type "${type}" is not supported`));
  if (ArrayBuffer.isView(values)) {
    if (!typesOf(values).includes(held))
      fail(`Tensor: a ${values.constructor.name} cannot hold ${type}`);
    return values instanceof Holder
      ? values
      : new Holder(values.buffer as ArrayBuffer, values.byteOffset, values.length);
  }
  if (!Array.isArray(values)) fail(`Tensor: the data is ${String(values)}; it must be an array`);
  if (held !== type || (type.endsWith("float16") && Holder === Uint16Array))
    fail(`Tensor: ${type} must be given as a ${Holder.name} of its bits`);
  const array = new Holder(values.length);
  values.forEach((value, i) => (array[i] = type.endsWith("int64") ? BigInt(value) : Number(value)));
  return array;
}

function typeOf(values: Values): types.Type {
  if (ArrayBuffer.isView(values)) return typesOf(values)[0];
  if (typeof values?.[0] === "string") return "string";
  if (typeof values?.[0] === "boolean") return "bool";
  fail("Tensor: an array of numbers needs a type before it");
}

const countOf = (dims: readonly number[]) => dims.reduce((count, size) => count * size, 1);

/** @internal */
export interface OnGpu {
  buffer(): GPUBuffer;
  /** Absent if the buffer is the caller's. */
  tensor?: DeviceTensor;
  download?: () => Promise<Data>;
  dispose?: () => void;
}

/** @internal Its members are plain, since packages assign to `dims`, and frameworks wrap it in proxies. */
export class AnyTensor {
  type: types.Type;
  dims: readonly number[];
  cpuData?: Data;
  onGpu?: OnGpu;

  constructor(first: types.Type | Values, second?: Values, third?: readonly number[]) {
    const isTyped = typeof first === "string";
    const [data, dims] = (isTyped ? [second, third] : [first, second]) as [Values, number[]?];
    this.type = isTyped ? first : typeOf(first);
    this.cpuData = typed(this.type, data);
    this.dims = dims ?? [data.length];
    if (data.length !== (this.type.endsWith("int4") ? Math.ceil(this.size / 2) : this.size))
      fail(
        `Tensor: ${data.length} elements were given, where dims [${this.dims.join(", ")}] need ${this.size}`,
      );
  }

  static on(onGpu: OnGpu, type: types.Type, dims: readonly number[]): AnyTensor {
    if (!Object.hasOwn(ARRAYS, type)) fail(`Tensor: the type "${type}" cannot be on the GPU`);
    const members = { type, dims, cpuData: undefined, onGpu };
    return Object.assign(Object.create(AnyTensor.prototype) as AnyTensor, members);
  }

  static fromGpuBuffer(
    buffer: GPUBuffer,
    { dims, dataType = "float32", download, dispose }: types.TensorFromGpuBufferOptions<DType>,
  ): AnyTensor {
    const onGpu = { buffer: () => buffer, download: download as OnGpu["download"], dispose };
    return AnyTensor.on(onGpu, dataType, dims);
  }

  static fromPinnedBuffer(type: types.Type, data: Data, dims?: readonly number[]): AnyTensor {
    return new AnyTensor(type, data, dims);
  }

  static async fromImage(
    source: Parameters<typeof fromImage>[0],
    options: TensorFromImageDataOptions = {},
  ): Promise<AnyTensor> {
    const [data, dims] = await fromImage(source, options);
    return new AnyTensor(data as TypedArray, dims);
  }

  static fromTexture(): never {
    fail("fromTexture: there is no WebGL provider; use fromImage or fromGpuBuffer");
  }

  static fromMLTensor(): never {
    fail("fromMLTensor: there is no WebNN provider; use fromGpuBuffer");
  }

  get size(): number {
    return countOf(this.dims);
  }

  get location(): "cpu" | "gpu-buffer" | "none" {
    return this.cpuData ? "cpu" : this.onGpu ? "gpu-buffer" : "none";
  }

  get data(): Data {
    return (
      this.cpuData ??
      fail(
        this.onGpu ? "the tensor is on the GPU; await getData()" : "the tensor has been disposed",
      )
    );
  }

  get gpuBuffer(): GPUBuffer {
    return this.onGpu?.buffer() ?? fail("the tensor is not on the GPU");
  }

  get texture(): never {
    return fail("the tensor is not in a WebGL texture");
  }

  get mlTensor(): never {
    return fail("the tensor is not in a WebNN tensor");
  }

  async getData(releaseData = false): Promise<Data> {
    if (this.cpuData || !this.onGpu) return this.data;
    const download = this.onGpu.download ?? fail("the tensor was made with no download function");
    const data = typed(this.type, await download());
    if (releaseData) this.dispose();
    return (this.cpuData = data);
  }

  reshape(dims: readonly number[]): AnyTensor {
    return new AnyTensor(this.type, this.data, dims);
  }

  toImageData(options: TensorToImageDataOptions = {}): ImageData {
    return toImageData(this.data as ArrayLike<number>, this.dims, options);
  }

  toDataURL(options?: TensorToImageDataOptions): string {
    return toDataUrl(this.toImageData(options));
  }

  dispose(): void {
    this.onGpu?.dispose?.();
    this.cpuData = this.onGpu = undefined;
  }
}

export type Tensor = types.OnnxValue;
export const Tensor = Object.defineProperty(AnyTensor, "name", {
  value: "Tensor",
}) as unknown as types.TensorConstructor;

export declare namespace Tensor {
  type Type = types.Type;
  type DataTypeMap = types.DataTypeMap;
  type ElementTypeMap = types.ElementTypeMap;
  type DataType = DataTypeMap[Type];
  type ElementType = ElementTypeMap[Type];
  type DataLocation = types.OnnxValueDataLocation;
  type CpuPinnedDataTypes = Exclude<Type, "string">;
  type GpuBufferDataTypes = DType;
  type GpuBufferType = GpuBuffer;
  type TextureDataTypes = "float32";
  type TextureType = Global<"WebGLTexture">;
  type MLTensorDataTypes = Exclude<Type, "string">;
  type MLTensorType = Tensor["mlTensor"];
}
