// Reads an ONNX file as it arrives, and hands on each large weight. In what is left, the skeleton,
// that weight is external data with no location, which stands for the file itself.

import { type Bytes, type Download, joined, readBlob } from "./download.js";

/** A tensor with more bytes than this is left out of the skeleton. */
export const LARGE_BYTES = 65536;

// For each message of onnx.proto that can lead to a tensor, the fields that do.
type Message = "model" | "graph" | "node" | "attribute" | "tensor";
const FIELDS: Record<Message, Record<number, Message>> = {
  model: { 7: "graph" },
  graph: { 1: "node", 5: "tensor" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph" },
  tensor: {},
};
// float_data, raw_data and double_data, whose packed forms are the elements' own bytes.
const DATA_FIELDS = [4, 9, 10];
const EXTERNAL_DATA = 13;
const IS_EXTERNAL = Uint8Array.of(14 << 3, 1);
const MAX_DEPTH = 200;

/** Takes the next bytes of the file, which are a weight. */
type Receiver = (length: number) => Promise<void>;

class Malformed extends Error {}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function field(number: number, parts: Bytes[]): Bytes[] {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return [Uint8Array.from([...varint(number * 8 + 2), ...varint(length)]), ...parts];
}

function entry(key: string, value: number | string): Bytes[] {
  const text = (number: number, words: string) => field(number, [new TextEncoder().encode(words)]);
  return field(EXTERNAL_DATA, [...text(1, key), ...text(2, String(value))]);
}

/** The number of the field that `bytes` start with, the length of its header, and that of its body. */
function headerOf(bytes: Bytes): [name: number, used: number, length: number] {
  let used = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[used] % 128) * scale;
      if (!(bytes[used++] >= 128)) return value;
    }
  };
  const tag = number();
  const value = [0, 2].includes(tag % 8) ? number() : NaN;
  return [Math.floor(tag / 8), used, { 0: 0, 1: 8, 2: value, 5: 4 }[tag % 8] ?? NaN];
}

async function strip(
  file: Download,
  receive: Receiver,
  message: Message,
  end: number,
  depth: number,
): Promise<Bytes[]> {
  const parts: Bytes[] = [];
  // These go last, since the last of a field counts, and a file may say that the data is inline.
  let place: Bytes[] = [];
  while (file.position < end) {
    const start = await file.peek(20);
    if (start.length === 0 && depth === 0) break;
    const [name, used, length] = headerOf(start);
    const [body, next] = [file.position + used, file.position + used + length];
    if (!(next <= end) || depth > MAX_DEPTH) throw new Malformed();
    const inner = FIELDS[message][name];
    if (length > LARGE_BYTES && inner) {
      await file.skipTo(body);
      parts.push(joined(field(name, await strip(file, receive, inner, next, depth + 1))));
    } else if (length > LARGE_BYTES && message === "tensor" && DATA_FIELDS.includes(name)) {
      await file.skipTo(body);
      await receive(length);
      place = [...entry("location", ""), ...entry("offset", body), ...entry("length", length)];
      place.push(IS_EXTERNAL);
    } else {
      // A copy, which does not keep the chunk that it came in alive.
      parts.push((await file.take(used + length)).slice());
    }
    if (file.position < next) throw new Malformed();
  }
  return parts.concat(place);
}

/** A file that does not parse is given whole, for the module to say what is wrong with it. */
export async function readSkeleton(file: Download, receive: Receiver): Promise<Bytes> {
  try {
    return joined(await strip(file, receive, "model", Infinity, 0));
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return readBlob(await file.finish());
  }
}
