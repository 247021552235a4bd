// What the checks share. It runs in pages.

import * as tw from "/dist/index.js";
import { ARRAYS } from "/dist/dtype.js";

export function same(actual, expected) {
  const [a, b] = [actual, expected].map((value) =>
    JSON.stringify(value, (_, part) =>
      typeof part === "bigint" ? `${part}n` : ArrayBuffer.isView(part) ? [...part] : part,
    ),
  );
  if (a !== b) throw new Error(`${a} is not ${b}`);
}

export async function refuses(action, words, code) {
  const error = await (async () => action())().then(
    () => new Error("no error"),
    (thrown) => thrown,
  );
  if (!(error instanceof tw.Error && error.message.includes(words)))
    throw new Error(`"${error}" does not say "${words}"`);
  if (code) same(error.code, code);
}

export const urlOf = (name) => `/fixtures/${name}.onnx`;

/** The recorded runs of a model, each with `inputs` and `outputs` of { dtype, shape, data }. */
export async function runsOf(name) {
  const text = await (await fetch(`/fixtures/${name}.json`)).text();
  return JSON.parse(text, (_, value) =>
    value?.bytes === undefined
      ? value
      : { ...value, data: new ARRAYS[value.dtype](Uint8Array.fromHex(value.bytes).buffer) },
  );
}

export async function matches(actual, { dtype, shape, data }, title = "", tolerance) {
  same([title, actual.dtype, actual.shape], [title, dtype, shape]);
  if (!dtype.includes("float")) return same([title, await actual.data()], [title, data]);
  const cpu = await tw.Device.open("cpu");
  const [values, wanted] = await Promise.all(
    [await actual.to(cpu), tw.asarray(data, { dtype, shape, device: cpu })].map((x) =>
      tw.astype(x, "float64").data(),
    ),
  );
  const largest = wanted.reduce(
    (most, value) => (Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most),
    0,
  );
  // The node tests give some answers to only four digits.
  const allowed =
    largest *
    (tolerance ??
      { float16: 2e-3, bfloat16: 2e-2 }[dtype] ??
      (title.startsWith("test_") ? 1e-3 : 1e-4));
  const wrong = wanted.findIndex(
    (value, i) => !Object.is(value, values[i]) && !(Math.abs(value - values[i]) <= allowed),
  );
  if (wrong >= 0)
    throw new Error(`${title}: element ${wrong} is ${values[wrong]}, not ${wanted[wrong]}`);
}

/** Repeats a fixture's runs. */
export async function replay(model, name) {
  for (const { inputs, outputs } of await runsOf(name)) {
    const results = await model.run(inputs);
    for (const output in outputs) await matches(results[output], outputs[output], name);
  }
}
