// Element types, and the typed arrays that hold them.

/** float16 and bfloat16 are held as their bits, and bool as 0 or 1. */
export const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
} as const;

export type DType = keyof typeof ARRAYS;
export type TypedArray = (typeof ARRAYS)[DType]["prototype"];

/** The types that an array can hold, its own first. It goes by name, to serve other frames' arrays too. */
export function typesOf(array: ArrayBufferView): DType[] {
  const name = (array as TypedArray)[Symbol.toStringTag] as string;
  if (name === "Float16Array") return ["float16"];
  if (name === "Uint8ClampedArray") return ["uint8"];
  return (Object.keys(ARRAYS) as DType[]).filter((dtype) => ARRAYS[dtype].name === name);
}

export function bytesOf(view: ArrayBufferView): Uint8Array<ArrayBuffer> {
  return new Uint8Array(view.buffer as ArrayBuffer, view.byteOffset, view.byteLength);
}
