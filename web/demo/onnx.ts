// Writes small float32 ONNX models. The numbers are those of onnx.proto's fields.

export interface Node {
  op: string;
  inputs: string[];
  output: string;
  attributes?: Record<string, number[]>;
}

export interface Weight {
  shape: number[];
  data: Float32Array<ArrayBuffer>;
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

const integer = (number: number, value: number) =>
  new Blob([Uint8Array.from([...varint(number * 8), ...varint(value)])]);

function field(number: number, ...parts: BlobPart[]): Blob {
  const body = new Blob(parts);
  return new Blob([Uint8Array.from([...varint(number * 8 + 2), ...varint(body.size)]), body]);
}

function value(number: number, [name, shape]: [string, number[]]): Blob {
  const axes = shape.map((size) => field(1, integer(1, size)));
  return field(number, field(1, name), field(2, field(1, integer(1, 1), field(2, ...axes))));
}

function node({ op, inputs, output, attributes = {} }: Node): Blob {
  const lists = Object.entries(attributes).map(([name, values]) =>
    field(5, field(1, name), ...values.map((entry) => integer(8, entry)), integer(20, 7)),
  );
  return field(
    1,
    ...inputs.map((name) => field(1, name)),
    field(2, output),
    field(3, output),
    field(4, op),
    ...lists,
  );
}

/** The output is that of the last node. */
export function writeModel(
  nodes: Node[],
  inputs: Record<string, number[]>,
  outputShape: number[],
  weights: Record<string, Weight> = {},
): Blob {
  const tensors = Object.entries(weights).map(([name, { shape, data }]) =>
    field(
      5,
      ...shape.map((size) => integer(1, size)),
      integer(2, 1),
      field(8, name),
      field(9, data),
    ),
  );
  const graph = field(
    7,
    ...nodes.map(node),
    field(2, "demo"),
    ...tensors,
    ...Object.entries(inputs).map((input) => value(11, input)),
    value(12, [nodes.at(-1)!.output, outputShape]),
  );
  return new Blob([integer(1, 8), graph, field(8, integer(2, 17))]);
}

export function countOf(shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function noise(shape: readonly number[], scale = 1): Float32Array<ArrayBuffer> {
  return new Float32Array(countOf(shape)).map(() => (2 * Math.random() - 1) * scale);
}

/** A small image classifier with random weights. */
export function sampleNetwork(): File {
  const nodes: Node[] = [];
  const weights: Record<string, Weight> = {};
  let last = "image";
  const add = (op: string, output: string, shape?: number[], attributes?: Node["attributes"]) => {
    if (shape) weights[`${output}.weight`] = { shape, data: noise(shape, 0.05) };
    nodes.push({ op, inputs: shape ? [last, `${output}.weight`] : [last], output, attributes });
    last = output;
  };
  const widths = [3, 16, 32, 64, 128];
  for (let stage = 1; stage < widths.length; ++stage) {
    add("Conv", `stage${stage}/conv`, [widths[stage], widths[stage - 1], 3, 3], {
      pads: [1, 1, 1, 1],
    });
    add("Relu", `stage${stage}/relu`);
    add("MaxPool", `stage${stage}/pool`, undefined, { kernel_shape: [2, 2], strides: [2, 2] });
  }
  add("GlobalAveragePool", "head/pool");
  add("Flatten", "head/flatten");
  add("MatMul", "head/classes", [128, 1000]);
  add("Softmax", "scores");
  return new File(
    [writeModel(nodes, { image: [1, 3, 96, 96] }, [1, 1000], weights)],
    "sample.onnx",
  );
}
