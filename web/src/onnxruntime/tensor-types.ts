// The types of onnxruntime-web's Tensor.

import type { Global, GpuBuffer } from "../globals.js";
import type { TensorFromImageDataOptions, TensorToImageDataOptions } from "./image-types.js";

/** No model here takes strings, or 4-bit elements as an input. */
export interface DataTypeMap {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int4: Int8Array;
  uint4: Uint8Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
}

export type Type = keyof DataTypeMap;
export type ElementTypeMap = {
  [T in Type]: T extends "bool" ? boolean : DataTypeMap[T][number];
};
export type OnnxValueDataLocation =
  | "none"
  | "cpu"
  | "cpu-pinned"
  | "texture"
  | "gpu-buffer"
  | "ml-tensor";

export interface TypedTensor<T extends Type> {
  readonly type: T;
  readonly dims: readonly number[];
  readonly size: number;
  readonly location: OnnxValueDataLocation;
  readonly data: DataTypeMap[T];
  /** A KV cache's is a row-major copy, made when this is first read. */
  readonly gpuBuffer: GpuBuffer;
  /** No tensor is in either of these places, so they throw. */
  readonly texture: Global<"WebGLTexture">;
  readonly mlTensor: Global<"MLTensor", { destroy(): void }>;
  getData(releaseData?: boolean): Promise<DataTypeMap[T]>;
  reshape(dims: readonly number[]): TypedTensor<T>;
  toImageData(options?: TensorToImageDataOptions): Global<"ImageData">;
  toDataURL(options?: TensorToImageDataOptions): string;
  dispose(): void;
}

export type OnnxValue = TypedTensor<Type>;

export interface TensorFromGpuBufferOptions<T extends Type> {
  dims: readonly number[];
  dataType?: T;
  download?(): Promise<DataTypeMap[T]>;
  dispose?(): void;
}

export interface TensorFactory {
  /** The buffer must belong to `env.webgpu.device`. */
  fromGpuBuffer<T extends Type = "float32">(
    buffer: GpuBuffer,
    options: TensorFromGpuBufferOptions<T>,
  ): TypedTensor<T>;
  fromPinnedBuffer<T extends Exclude<Type, "string">>(
    type: T,
    buffer: DataTypeMap[T],
    dims?: readonly number[],
  ): TypedTensor<T>;
  fromImage(
    image: Global<"ImageData"> | Global<"HTMLImageElement"> | Global<"ImageBitmap"> | string,
    options?: TensorFromImageDataOptions,
  ): Promise<TypedTensor<"float32"> | TypedTensor<"uint8">>;
  /** There is no WebGL or WebNN provider, so these throw. */
  fromTexture(texture: object, options: object): TypedTensor<"float32">;
  fromMLTensor(tensor: object, options: object): OnnxValue;
}

type Dims = readonly number[];
type Elements = readonly (number | bigint | boolean)[];
type OwnTypes = Exclude<Type, "bool" | "int4" | "uint4" | `${"b" | ""}float16` | "string">;
type TypeOf<Data> = { [T in OwnTypes]: Data extends DataTypeMap[T] ? T : never }[OwnTypes];

export interface TensorConstructor extends TensorFactory {
  new (type: "string", data: readonly string[], dims?: Dims): TypedTensor<"string">;
  new (type: "uint8", data: Uint8ClampedArray, dims?: Dims): TypedTensor<"uint8">;
  new <T extends Type>(type: T, data: DataTypeMap[T] | Elements, dims?: Dims): TypedTensor<T>;
  new <Data extends DataTypeMap[OwnTypes]>(data: Data, dims?: Dims): TypedTensor<TypeOf<Data>>;
  new (data: Uint8ClampedArray, dims?: Dims): TypedTensor<"uint8">;
  new (data: readonly boolean[], dims?: Dims): TypedTensor<"bool">;
  new (data: readonly string[], dims?: Dims): TypedTensor<"string">;
  new (type: Type, data: ArrayBufferView | Elements | readonly string[], dims?: Dims): OnnxValue;
  new (data: ArrayBufferView | Elements | readonly string[], dims?: Dims): OnnxValue;
  readonly prototype: OnnxValue;
}
