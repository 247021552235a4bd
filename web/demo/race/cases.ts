// The cases of the race, each with a plain loop for any element of its result.

export interface Case {
  title: string;
  /** How our kernel works on a GPU with these features. */
  technique(features: readonly string[]): string;
  op: "Transpose" | "Add" | "Softmax" | "MatMul";
  shapes: number[][];
  resultShape: number[];
  axes?: number[];
  expected(inputs: Float32Array[], index: number): number;
}

function transpose(shape: number[], axes: number[]): Case {
  const resultShape = axes.map((axis) => shape[axis]);
  const expected = ([x]: Float32Array[], index: number) => {
    const place: number[] = [];
    for (let axis = axes.length - 1; axis >= 0; index = Math.floor(index / resultShape[axis--]))
      place[axes[axis]] = index % resultShape[axis];
    return x[place.reduce((offset, at, axis) => offset * shape[axis] + at)];
  };
  return {
    title: "Transpose",
    technique: () => "through a workgroup tile",
    op: "Transpose",
    shapes: [shape],
    resultShape,
    axes,
    expected,
  };
}

function add(shape: number[], other: number[]): Case {
  return {
    title: "Broadcast add",
    technique: () => "a vector to each thread",
    op: "Add",
    shapes: [shape, other],
    resultShape: shape,
    expected: ([a, b], index) => a[index] + b[index % b.length],
  };
}

function softmax(rows: number, length: number): Case {
  const expected = ([x]: Float32Array[], index: number) => {
    const start = index - (index % length);
    return (
      Math.exp(x[index]) /
      x.subarray(start, start + length).reduce((sum, value) => sum + Math.exp(value), 0)
    );
  };
  return {
    title: "Softmax",
    technique: (features) =>
      `reduced ${features.includes("subgroups") ? "by subgroups" : "in workgroup memory"}`,
    op: "Softmax",
    shapes: [[rows, length]],
    resultShape: [rows, length],
    expected,
  };
}

function matmul(rows: number, depth: number, columns: number): Case {
  const expected = ([a, b]: Float32Array[], index: number) => {
    let sum = 0;
    for (let k = 0; k < depth; ++k)
      sum += a[Math.floor(index / columns) * depth + k] * b[k * columns + (index % columns)];
    return sum;
  };
  return {
    title: "Deep matmul",
    technique: () => "with K split",
    op: "MatMul",
    shapes: [
      [rows, depth],
      [depth, columns],
    ],
    resultShape: [rows, columns],
    expected,
  };
}

/** `shrink` is a power of two. */
export function casesFor(shrink: number): Case[] {
  const side = 4096 / shrink;
  return [
    transpose([side, side], [1, 0]),
    transpose([16, 512 / shrink, 512 / shrink, 3], [0, 3, 1, 2]),
    add([side, side], [1]),
    add([16, 512 / shrink, 512 / shrink, 3], [3]),
    softmax(16384 / shrink ** 2, 1024),
    softmax(131072 / shrink ** 2, 128),
    matmul(64, 65536 / shrink, 64),
    matmul(25, 2048, 32),
  ];
}
