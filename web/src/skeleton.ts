// Reads an ONNX file without its large weights. Each becomes external data with no location, which
// stands for the file itself. Anything that does not parse is passed on, for the module to refuse.

import { readBlob } from "./download.js";

/** A tensor with more bytes than this stays in its Blob. */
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

type Bytes = Uint8Array<ArrayBuffer>;

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function field(number: number, parts: Bytes[]): Bytes[] {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return [Uint8Array.from([...varint(number * 8 + 2), ...varint(length)]), ...parts];
}

function entry(key: string, value: number): Bytes[] {
  const text = (number: number, words: string) => field(number, [new TextEncoder().encode(words)]);
  return field(EXTERNAL_DATA, [...text(1, key), ...text(2, String(value))]);
}

class Reader {
  #start = 0;
  #window: Bytes = new Uint8Array();

  constructor(readonly blob: Blob) {}

  /** Fewer bytes at the end of the file. */
  async bytes(start: number, length: number): Promise<Bytes> {
    if (start < this.#start || start + length > this.#start + this.#window.length) {
      this.#window = await readBlob(this.blob, start, Math.max(length, LARGE_BYTES));
      this.#start = start;
    }
    return this.#window.slice(start - this.#start, start - this.#start + length);
  }

  async strip(message: Message, start: number, end: number, depth: number): Promise<Bytes[]> {
    const parts: Bytes[] = [];
    let kept = start;
    for (let place = start; place < end && depth < MAX_DEPTH; ) {
      const header = await this.bytes(place, 20);
      let used = 0;
      const number = () => {
        let value = 0;
        for (let scale = 1; ; scale *= 128) {
          value += (header[used] % 128) * scale;
          if (!(header[used++] >= 128)) return value;
        }
      };
      const tag = number();
      const value = [0, 2].includes(tag % 8) ? number() : NaN;
      const length = { 0: 0, 1: 8, 2: value, 5: 4 }[tag % 8] ?? NaN;
      const body = place + used;
      if (!(body + length <= end)) break;
      const [name, next] = [Math.floor(tag / 8), body + length];
      const inner = FIELDS[message][name];
      if (length > LARGE_BYTES && (inner || (message === "tensor" && DATA_FIELDS.includes(name)))) {
        parts.push(await this.bytes(kept, place - kept));
        const replacement = inner
          ? field(name, await this.strip(inner, body, next, depth + 1))
          : [...entry("offset", body), ...entry("length", length), IS_EXTERNAL];
        for (const part of replacement) parts.push(part);
        kept = next;
      }
      place = next;
    }
    return [...parts, await this.bytes(kept, end - kept)];
  }
}

export async function readSkeleton(blob: Blob): Promise<Bytes> {
  return readBlob(new Blob(await new Reader(blob).strip("model", 0, blob.size, 0)));
}
