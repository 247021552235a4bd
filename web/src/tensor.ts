// Tensors, and their exchange with typed arrays and GPUBuffers.

import { Device } from "./device.js";
import { ARRAYS, bytesOf, type DType, type TypedArray, typesOf } from "./dtype.js";
import { checkOptions, fail } from "./error.js";
import type { GpuBuffer } from "./globals.js";
import { roundUp, Usage } from "./queue.js";
import { ADDRESS, bytesAt, call, callWaiting } from "./runtime.js";

export type Shape = readonly number[];
export type Nested = number | bigint | boolean | readonly Nested[];

/** @internal As the module gives a tensor. */
export type Fields = [address: number, dtype: DType, shape: number[], device: number];
type Memory = [handle: number, offset: number, isPlain: number];

// Safari lacks it before 27.3. Compilers that lower `using` look for this one.
(Symbol as { dispose: symbol }).dispose ??= Symbol.for("Symbol.dispose");

const forgotten = new FinalizationRegistry<number>((address) => call("free_tensor", address));

/** An n-dimensional array on a device. Work on a GPU is queued, and only reading waits for it. */
export class Tensor implements Disposable {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly device: Device;
  /** @internal */
  [ADDRESS]: number;

  /** @internal */
  constructor(fields: Fields) {
    if (!Array.isArray(fields) || typeof fields[3] !== "number")
      fail("Tensor: make tensors with asarray");
    [this[ADDRESS], this.dtype] = fields;
    this.shape = Object.freeze(fields[2]);
    this.device = Device.at(fields[3]);
    forgotten.register(this, fields[0], this);
  }

  /** Uses a buffer of the device's GPUDevice, with no copy. It needs STORAGE and COPY_SRC usage, and the tensor's size rounded up to 16 bytes. */
  static fromGPUBuffer(
    buffer: GpuBuffer,
    options: { dtype: DType; shape: Shape; device?: Device },
  ): Tensor {
    checkOptions("fromGPUBuffer", options, ["dtype", "shape", "device"]);
    const { dtype, shape } = options;
    const device = Device.chosen("fromGPUBuffer", options.device);
    const bridge = device.bridge ?? fail("fromGPUBuffer: the device is cpu; it must be webgpu");
    const usage = Usage.Storage | Usage.CopySource;
    if ((buffer.usage & usage) !== usage)
      fail("fromGPUBuffer: the buffer's usage must include STORAGE and COPY_SRC");
    const needed = roundUp(Math.max(countOf(shape) * ARRAYS[dtype]?.BYTES_PER_ELEMENT, 1), 16);
    if (buffer.size < needed)
      fail(
        `fromGPUBuffer: the buffer has ${buffer.size} bytes; it needs ${needed}, the tensor's size rounded up to 16`,
      );
    return make("wrap_buffer", bridge.retain(buffer), dtype, shape, device.address);
  }

  get size(): number {
    return countOf(this.shape);
  }

  /** A copy of the elements, in row-major order. */
  async data(): Promise<TypedArray> {
    const plain = this.isPlain ? make("share", this) : make("reshape", this, this.shape, null);
    const [handle, offset] = call<Memory>("memory_of", plain);
    const size = this.size * ARRAYS[this.dtype].BYTES_PER_ELEMENT;
    const { bridge } = this.device;
    const reading =
      bridge && size > 0
        ? bridge.queue.read([{ buffer: bridge.get(handle), offset, size }])
        : [size > 0 ? bytesAt(handle + offset, size).slice() : new Uint8Array()];
    this.device.compileAhead();
    const [[bytes]] = await Promise.all([reading, plain.check()]).finally(() => plain.dispose());
    return new ARRAYS[this.dtype](bytes.buffer);
  }

  /** The elements as nested arrays of numbers, or of bigints or booleans. */
  async array(): Promise<Nested> {
    const isNarrow = this.dtype === "float16" || this.dtype === "bfloat16";
    const source = isNarrow ? make("astype", this, "float32", null) : make("share", this);
    const values = await source.data().finally(() => source.dispose());
    let next = 0;
    const nest = (axis: number): Nested => {
      if (axis < this.shape.length)
        return Array.from({ length: this.shape[axis] }, () => nest(axis + 1));
      return this.dtype === "bool" ? values[next++] !== 0 : values[next++];
    };
    return nest(0);
  }

  /** A copy on another device. */
  async to(device: Device): Promise<Tensor> {
    return asarray(await this.data(), { dtype: this.dtype, shape: this.shape, device });
  }

  /** A view of some of the elements of a row-major tensor. `strides` count elements. */
  strided(shape: Shape, strides: Shape, byteOffset = 0): Tensor {
    return make("strided", this, shape, strides, byteOffset);
  }

  /** The tensor's own buffer, once the work so far has been submitted. It is valid until `dispose`, which must now be called. */
  async toGPUBuffer(): Promise<GpuBuffer> {
    const bridge =
      this.device.bridge ?? fail("toGPUBuffer: the tensor is on cpu; it must be on webgpu");
    call("own", this);
    if (!this.startsBuffer) fail("toGPUBuffer: the tensor is a view; copy it first, with reshape");
    const buffer = this.expose();
    await Promise.all([bridge.queue.flush(), this.check()]);
    return buffer;
  }

  /** @internal Fails if the work that made it met bad data. */
  async check(): Promise<void> {
    await callWaiting("check", [this]);
  }

  /** @internal Its buffer, which may be in use elsewhere from now on, so only `dispose` frees it. */
  expose(): GPUBuffer {
    if (this.device.failure) throw this.device.failure;
    forgotten.unregister(this);
    return this.buffer;
  }

  /** @internal */
  get buffer(): GPUBuffer {
    return this.device.bridge!.get(call<Memory>("memory_of", this)[0]);
  }

  /** Frees the memory now, rather than when the tensor is garbage. Work that is queued is unaffected. */
  dispose(): void {
    if (!this[ADDRESS]) return;
    forgotten.unregister(this);
    call("free_tensor", this[ADDRESS]);
    this[ADDRESS] = 0;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal Whether its elements lie in row-major order, and it is no cache. */
  get isPlain(): boolean {
    return call<Memory>("memory_of", this)[2] !== 0;
  }

  /** @internal Whether it is plain, and its first element is its buffer's. */
  get startsBuffer(): boolean {
    const [, offset, isPlain] = call<Memory>("memory_of", this);
    return offset === 0 && isPlain !== 0;
  }
}

/** @internal */
export function make(name: string, ...parameters: unknown[]): Tensor {
  return new Tensor(call<Fields>(name, ...parameters));
}

function countOf(shape: Shape): number {
  return shape.reduce((count, size) => count * size, 1);
}

export interface ArrayOptions {
  /** By default a typed array is one row, and nested arrays have their own shape. */
  shape?: Shape;
  /** By default that of a typed array, and else float32, int64 for bigints, or bool. */
  dtype?: DType;
  device?: Device;
}

/** A copy of a typed array, or of nested arrays, as a tensor. */
export function asarray(source: ArrayBufferView | Nested, options: ArrayOptions = {}): Tensor {
  checkOptions("asarray", options, ["shape", "dtype", "device"]);
  const device = Device.chosen("asarray", options.device);
  if (!ArrayBuffer.isView(source)) return fromNested(source, { ...options, device });
  const types = typesOf(source);
  const { length } = source as TypedArray;
  const { dtype = types[0], shape = [length] } = options;
  if (!types.includes(dtype))
    fail(
      `asarray: a ${source.constructor.name} cannot hold ${dtype ?? "a tensor"}; convert with astype afterwards`,
    );
  if (countOf(shape) !== length)
    fail(
      `asarray: ${length} elements were given, where shape [${shape.join(", ")}] needs ${countOf(shape)}`,
    );
  const bytes =
    dtype === "bool" ? bytesOf(source).map((byte) => Math.min(byte, 1)) : bytesOf(source);
  const tensor = make("empty", dtype, shape, device.address);
  const [handle] = call<Memory>("memory_of", tensor);
  if (device.bridge) device.bridge.queue.write(device.bridge.get(handle), bytes);
  else bytesAt(handle, bytes.length).set(bytes);
  return tensor;
}

function fromNested(source: Nested, options: ArrayOptions): Tensor {
  const shape: number[] = [];
  for (let part = source; Array.isArray(part); part = part[0] as Nested) shape.push(part.length);
  const values: (number | bigint | boolean)[] = [];
  const gather = (part: Nested, axis: number): void => {
    if (Array.isArray(part) && part.length === shape[axis])
      for (const inner of part) gather(inner as Nested, axis + 1);
    else if (axis === shape.length && ["number", "bigint", "boolean"].includes(typeof part))
      values.push(part as number);
    else
      fail(
        `asarray: ${String(part).slice(0, 40)} does not fit; the values must be numbers in arrays of shape [${shape.join(", ")}]`,
      );
  };
  gather(source, 0);
  const {
    dtype = typeof values[0] === "bigint"
      ? "int64"
      : typeof values[0] === "boolean"
        ? "bool"
        : "float32",
  } = options;
  const layout = { ...options, shape: options.shape ?? shape };
  if (dtype === "float16" || dtype === "bfloat16") {
    const wide = asarray(Float32Array.from(values, Number), { ...layout, dtype: "float32" });
    const narrow = make("astype", wide, dtype, null);
    wide.dispose();
    return narrow;
  }
  const array = new (ARRAYS[dtype] ?? fail(`asarray: the element type "${dtype}" is unknown`))(
    values.length,
  );
  values.forEach((value, i) => {
    if (!dtype.endsWith("int64")) array[i] = Number(dtype === "bool" ? Boolean(value) : value);
    else if (Number.isInteger(Number(value))) array[i] = BigInt(value);
    if (dtype.includes("int") && array[i] != value)
      fail(`asarray: the number ${value} is out of range for ${dtype}`);
  });
  return asarray(array, { ...layout, dtype });
}
