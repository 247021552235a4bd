// The two shaders that cross between textures and tensors, and their arguments.
//
//   encode: a thread owns one 32-bit word of the tensor, which is 1, 2 or 4 elements
//     for each of them: level = triangle filter over the texels near its centre, or the background
//                       element = dot(level, the channel's weights) + its offset
//   decode: a fragment gathers its pixel's channels, and undoes that
//
// Types, layouts and sizes are all arguments, so each shader is compiled once.

import { ARRAYS, type DType } from "../dtype.js";
import { type Encoding, GRAY, stridesOf, weightsOf } from "./encoding.js";
import type { Rectangle, Sampling } from "./sampling.js";

export const THREADS = 128;
export const ARGUMENT_BYTES = 160;

const ARGUMENTS = `
struct Arguments {
  matrix: mat4x4f, offsets: vec4f,
  width: u32, depth: u32, channel_stride: u32, pixel_stride: u32,
  per_word: u32, count: u32, radii: vec2f,
  source: vec4f, place: vec4f,
  background: f32,
}
@group(0) @binding(0) var<uniform> args: Arguments;`;

export const ENCODE = `${ARGUMENTS}
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
@group(0) @binding(2) var image: texture_2d<f32>;

fn levels(pixel: vec2f) -> vec4f {
  let inside = pixel - args.place.xy;
  if (any(inside < vec2f()) || any(inside >= args.place.zw)) {
    return vec4f(vec3f(args.background), 0);
  }
  let centre = (inside + 0.5) * args.source.zw / args.place.zw;
  let first = max(floor(centre - args.radii + 0.5), vec2f());
  let end = min(ceil(centre + args.radii - 0.5), args.source.zw);
  var sum = vec4f();
  var total = 0.0;
  for (var y = first.y; y < end.y; y += 1) {
    for (var x = first.x; x < end.x; x += 1) {
      let weights = 1 - abs(vec2f(x, y) + 0.5 - centre) / args.radii;
      sum += weights.x * weights.y * textureLoad(image, vec2u(args.source.xy + vec2f(x, y)), 0);
      total += weights.x * weights.y;
    }
  }
  return sum * (255 / total);
}

@compute @workgroup_size(${THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let word = id.y * grid.x * ${THREADS} + id.x;
  if (word * args.per_word >= args.count) { return; }
  var values = vec4f();
  for (var i = 0u; i < args.per_word; i++) {
    let index = word * args.per_word + i;
    let channel = index / args.channel_stride % args.depth;
    let pixel = index / args.pixel_stride % (args.count / args.depth);
    let level = levels(vec2f(vec2u(pixel % args.width, pixel / args.width)));
    values[i] = dot(level, args.matrix[channel]) + args.offsets[channel];
  }
  switch args.per_word {
    case 1: { words[word] = bitcast<u32>(values.x); }
    case 2: { words[word] = pack2x16float(values.xy); }
    default: { words[word] = pack4x8unorm(values / 255); }
  }
}`;

export const DECODE = `${ARGUMENTS}
@group(0) @binding(1) var<storage> words: array<u32>;
override premultiplies: bool;

@vertex fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
  return vec4f(vec2f(vec2u(corner & 1, corner >> 1)) * 4 - 1, 0, 1);
}

fn element(index: u32) -> f32 {
  let word = words[index / args.per_word];
  switch args.per_word {
    case 1: { return bitcast<f32>(word); }
    case 2: { return unpack2x16float(word)[index % 2]; }
    default: { return f32(extractBits(word, index % 4 * 8, 8)); }
  }
}

@fragment fn paint(@builtin(position) position: vec4f) -> @location(0) vec4f {
  let first = (u32(position.y) * args.width + u32(position.x)) * args.pixel_stride;
  var colour = vec4f(0, 0, 0, f32(args.depth < 4));
  for (var channel = 0u; channel < args.depth; channel++) {
    let value = element(first + channel * args.channel_stride) - args.offsets[channel];
    // Zero times an infinity would spoil the other colours.
    colour += select(vec4f(), value * args.matrix[channel], args.matrix[channel] != vec4f());
  }
  if (premultiplies) { colour = saturate(colour) * vec4f(vec3f(saturate(colour.a)), 1); }
  return colour;
}`;

/** A column of the matrix and an offset for each channel, and then the tensor's layout. */
function common(dtype: DType, encoding: Encoding, columns: number[][]): Float32Array<ArrayBuffer> {
  const { width, height, channels } = encoding;
  const { channel, pixel } = stridesOf(encoding);
  const floats = new Float32Array(ARGUMENT_BYTES / 4);
  floats.set(columns.flat());
  floats.set(
    channels.map(({ offset }) => offset),
    16,
  );
  const perWord = 4 / ARRAYS[dtype].BYTES_PER_ELEMENT;
  const count = width * height * channels.length;
  new Uint32Array(floats.buffer).set([width, channels.length, channel, pixel, perWord, count], 20);
  return floats;
}

export function encodeArguments(dtype: DType, encoding: Encoding, sampling: Sampling): ArrayBuffer {
  const columns = encoding.channels.map(({ colour, scale }) =>
    weightsOf(colour).map((weight) => weight * scale),
  );
  const sides = ({ x, y, width, height }: Rectangle) => [x, y, width, height];
  const { radii, from, to, background } = sampling;
  const floats = common(dtype, encoding, columns);
  floats.set([...radii, ...sides(from), ...sides(to), background], 26);
  return floats.buffer;
}

export function decodeArguments(dtype: DType, encoding: Encoding): ArrayBuffer {
  const columns = encoding.channels.map(({ colour, scale }) =>
    (colour === GRAY ? [1, 1, 1, 0] : weightsOf(colour)).map((share) => share / (255 * scale)),
  );
  return common(dtype, encoding, columns).buffer;
}
