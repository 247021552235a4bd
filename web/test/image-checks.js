// Checks of images to tensors and back. They run in a page, on each device.

import { countCalls } from "/bench/meter.js";
import * as tw from "/dist/index.js";
import * as ort from "/dist/onnxruntime/index.js";
import { refuses, same, urlOf } from "./support.js";

function noisy(width, height, isOpaque = true) {
  const image = new ImageData(width, height);
  image.data.forEach(
    (_, i) => (image.data[i] = isOpaque && i % 4 === 3 ? 255 : (i * i * 37) % 251),
  );
  return image;
}

function near(actual, expected, allowed, title = "") {
  same([title, actual.length], [title, expected.length]);
  const wrong = expected.findIndex((value, i) => !(Math.abs(value - actual[i]) <= allowed));
  if (wrong >= 0)
    throw new Error(`${title}: element ${wrong} is ${actual[wrong]}, not ${expected[wrong]}`);
}

const numbersOf = async (x) => (await x.array()).flat(3);

/** Bilinear, with pixels' centres at halves: a level for each colour, row and column. */
function resized(image, [left, top, across, down], width, height) {
  const lerp = (place, length, count, at) => {
    const position = Math.min(Math.max(((place + 0.5) * length) / count - 0.5, 0), length - 1);
    const [low, share] = [Math.floor(position), position % 1];
    return share ? (1 - share) * at(low) + share * at(low + 1) : at(low);
  };
  return (colour, y, x) =>
    lerp(y, down, height, (row) =>
      lerp(
        x,
        across,
        width,
        (i) => image.data[4 * ((top + row) * image.width + left + i) + colour],
      ),
    );
}

function tabulate([outer, middle, inner], at) {
  return Array.from({ length: outer * middle * inner }, (_, i) =>
    at(Math.floor(i / inner / middle), Math.floor(i / inner) % middle, i % inner),
  );
}

function canvasOf(image, canvas = document.createElement("canvas")) {
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function pixelsOf(canvas) {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  return copy.getImageData(0, 0, canvas.width, canvas.height).data;
}

/** Chromium gives a WebGPU canvas's pixels only until it has shown them, so a second drawing is read at once. */
async function drawn(x, canvas, options) {
  await tw.draw(x, canvas, options);
  const again = x.device.kind === "webgpu" && tw.draw(x, canvas, options);
  const pixels = pixelsOf(canvas);
  await again;
  return pixels;
}

async function videoOf(image) {
  const canvas = canvasOf(image);
  const video = Object.assign(document.createElement("video"), { muted: true });
  video.srcObject = canvas.captureStream();
  const painter = setInterval(() => canvasOf(image, canvas), 20);
  await video.play().finally(() => clearInterval(painter));
  return video;
}

export const everywhere = {
  async "every kind of source gives its crop's pixels"(device) {
    const image = noisy(8, 6);
    const element = Object.assign(new Image(), { src: canvasOf(image).toDataURL() });
    await element.decode();
    const frame = { format: "RGBA", codedWidth: 8, codedHeight: 6, timestamp: 0 };
    const sources = [
      image,
      { data: new Uint8Array(image.data), width: 8, height: 6 },
      await createImageBitmap(image),
      canvasOf(image),
      canvasOf(image, new OffscreenCanvas(1, 1)),
      element,
      new VideoFrame(image.data, frame),
    ];
    const crop = { x: 2, y: 1, width: 5, height: 3 };
    const expected = tabulate([3, 3, 5], resized(image, [2, 1, 5, 3], 5, 3));
    for (const source of sources) {
      const x = tw.fromImage(source, { crop, dtype: "uint8", device });
      source.close?.();
      same([String(source), x.shape, await x.data()], [String(source), [1, 3, 3, 5], expected]);
    }
    // A video may pass through YUV, which keeps only a plain colour.
    const plain = new ImageData(16, 8);
    plain.data.forEach((_, i) => (plain.data[i] = [200, 100, 50, 255][i % 4]));
    const x = tw.fromImage(await videoOf(plain), { width: 2, dtype: "uint8", device });
    near(await x.data(), [200, 200, 100, 100, 50, 50], 12, "video");
  },

  async "an image is cropped, resized, laid out and normalised"(device) {
    const image = noisy(23, 17, false);
    const crop = { x: 3, y: 2, width: 19, height: 11 };
    const [mean, std] = [
      [0.485, 0.456, 0.406],
      [0.229, 0.224, 0.225],
    ];
    for (const [width, height] of [
      [7, 5],
      [41, 13],
      [1, 1],
    ]) {
      const level = resized(image, [3, 2, 19, 11], width, height);
      const gray = (y, x) =>
        0.299 * level(0, y, x) + 0.587 * level(1, y, x) + 0.114 * level(2, y, x);
      const cases = [
        [
          { mean, std },
          [3, height, width],
          (c, y, x) => (level(c, y, x) / 255 - mean[c]) / std[c],
          1e-4,
        ],
        [
          { layout: "nhwc", channels: "bgr", std: 1 / 255 },
          [height, width, 3],
          (y, x, c) => level(2 - c, y, x),
          5e-3,
        ],
        [
          { dtype: "float16", channels: "gray", mean: 0.5 },
          [1, height, width],
          (_, y, x) => gray(y, x) / 255 - 0.5,
          5e-4,
        ],
        [{ dtype: "uint8", channels: "rgba" }, [4, height, width], level, 0.501],
        [
          { dtype: "uint8", layout: "nhwc" },
          [height, width, 3],
          (y, x, c) => level(c, y, x),
          0.501,
        ],
      ];
      for (const [options, shape, at, allowed] of cases) {
        const x = tw.fromImage(image, { crop, width, height, device, ...options });
        same([x.dtype, x.shape], [options.dtype ?? "float32", [1, ...shape]]);
        near(await numbersOf(x), tabulate(shape, at), allowed, JSON.stringify(options));
      }
    }
  },

  async "an image covers a size, or is contained in it"(device) {
    const image = noisy(12, 6);
    const fitted = (options) =>
      tw.fromImage(image, { width: 4, height: 4, std: 1 / 255, device, ...options }).data();
    near(
      await fitted({ fit: "cover" }),
      tabulate([3, 4, 4], resized(image, [3, 0, 6, 6], 4, 4)),
      5e-3,
    );
    const level = resized(image, [0, 0, 12, 6], 4, 2);
    const boxed = tabulate([3, 4, 4], (c, y, x) => (y === 0 || y === 3 ? 114 : level(c, y - 1, x)));
    near(await fitted({ fit: "contain", background: 114 }), boxed, 5e-3);
    same(tw.fromImage(image, { height: 4, device }).shape, [1, 3, 4, 8]);
  },

  async "antialiasing gives Pillow's result"(device) {
    const { pixels, width, height, sizes } = await (await fetch("/fixtures/pillow.json")).json();
    const image = new ImageData(Uint8ClampedArray.from(pixels), width, height);
    for (const { levels, ...size } of sizes) {
      const x = tw.fromImage(image, { ...size, antialias: true, std: 1 / 255, device });
      near(await x.data(), levels, 5e-3);
    }
  },

  async "a source is taken at once, even while other work waits"(device) {
    const canvas = canvasOf(noisy(1, 1));
    tw.erf(tw.ones([7], { dtype: "float16", device })); // On a GPU, this must compile.
    const tensors = [10, 20, 30].map((level) => {
      canvasOf(new ImageData(Uint8ClampedArray.of(level, 0, 0, 255), 1), canvas);
      return tw.fromImage(canvas, { dtype: "uint8", device });
    });
    same(await tw.concatenate(tensors).data(), [10, 0, 0, 20, 0, 0, 30, 0, 0]);
  },

  async "a tensor is drawn, and becomes ImageData"(device) {
    const image = noisy(5, 3);
    const level = (c, y, x) => image.data[4 * (5 * y + x) + c];
    const of = (shape, at, dtype) => tw.asarray(tabulate(shape, at), { shape, dtype, device });
    const reds = tabulate([3, 5, 4], (y, x, c) => (c === 3 ? 255 : level(0, y, x)));
    const interleaved = of([3, 5, 3], (y, x, c) => level(c, y, x), "uint8");
    const cases = [
      [
        tw.expandDims(
          of([3, 3, 5], (c, y, x) => level(c, y, x) / 127.5 - 1),
          0,
        ),
        { mean: 0.5, std: 0.5 },
      ],
      [
        of([3, 5, 3], (y, x, c) => level(2 - c, y, x) / 255, "float16"),
        { layout: "nhwc", channels: "bgr" },
      ],
      [of([4, 3, 5], level, "uint8"), {}],
      [interleaved.strided([3, 3, 5], [1, 15, 3]), {}],
      [
        tw.squeeze(
          of([1, 3, 5], (_, y, x) => level(0, y, x) / 255),
          0,
        ),
        {},
        reds,
      ],
    ];
    for (const canvas of [document.createElement("canvas"), new OffscreenCanvas(9, 9)]) {
      for (const [x, options, expected = image.data] of cases) {
        same([await drawn(x, canvas, options), canvas.width, canvas.height], [expected, 5, 3]);
        same((await tw.toImageData(x, options)).data, expected);
      }
      const x = tw.asarray([2, -1, 0.4, 0.5], { shape: [4, 1, 1], device });
      near(await drawn(x, canvas), [255, 0, 102, 127.5], 2, "clamped and translucent");
    }
  },

  async "bad images and options are named"(device) {
    const from = (options, source = noisy(4, 3)) => tw.fromImage(source, { device, ...options });
    const closed = await createImageBitmap(noisy(1, 1));
    closed.close();
    for (const [options, words, source] of [
      [{}, "the source is a String", "cat.png"],
      [{}, "the ImageBitmap has no pixels", closed],
      [{}, "the HTMLVideoElement has no pixels", document.createElement("video")],
      [{}, "2×2 pixels need 16 bytes", { data: new Uint8Array(12), width: 2, height: 2 }],
      [{ crop: { x: 2, y: 0, width: 3, height: 1 } }, "inside the 4×3 image"],
      [{ width: 1.5 }, "the width is 1.5"],
      [{ fit: "pad" }, 'the fit is "pad"'],
      [{ layout: "NCHW" }, "it must be nchw or nhwc"],
      [{ mean: [1, 2] }, "or 3 for rgb"],
      [{ std: 0 }, "must not be 0"],
      [{ dtype: "int32" }, "the type is int32"],
      [{ dtype: "uint8", mean: 0.5 }, "they need float32 or float16"],
      [{ size: 3 }, 'the option "size" is unknown'],
    ])
      await refuses(() => from(options, source), words, "invalid_argument");
    const canvas = new OffscreenCanvas(1, 1);
    await refuses(() => tw.draw(tw.zeros([2, 3, 4, 4], { device }), canvas), "that of one image");
    await refuses(() => tw.draw(from(), {}), "it must be a canvas or a GPUTexture");
    await refuses(() => tw.toImageData(from(), { channels: "rgba" }), "where rgba needs 4");
    canvas.getContext("bitmaprenderer");
    await refuses(() => tw.draw(from(), canvas), "a context of another kind");
  },

  async "onnxruntime-web makes the same of images"() {
    const peer = await import("/peer/ort.wasm.min.mjs");
    const image = noisy(5, 3);
    const url = canvasOf(image).toDataURL();
    const norm = { mean: [2, 3, 4, 5], bias: [-1, -2, -3, -4] };
    for (const source of [image, await createImageBitmap(image), url]) {
      // It ignores these options for any other source.
      for (const options of source === image ? [{}, { tensorFormat: "BGR", norm }] : [{}]) {
        const [ours, theirs] = await Promise.all(
          [ort, peer].map(({ Tensor }) => Tensor.fromImage(source, { ...options })),
        );
        same(ours.dims, theirs.dims);
        near(ours.data, theirs.data, 1e-5, String(source));
      }
    }
    const { data } = await peer.Tensor.fromImage(noisy(4, 4));
    const [ours, theirs] = [ort, peer].map(({ Tensor }) => new Tensor(data, [1, 3, 4, 4]));
    same(ours.toImageData().data, theirs.toImageData().data);
    same((await peer.Tensor.fromImage(ours.toDataURL())).data, data);
    await refuses(() => ort.Tensor.fromImage("/fixtures/absent.png"), "answered 404", "file");
  },
};

export const onWebGpu = {
  async "a texture becomes a tensor, and a tensor a texture"(device) {
    const { COPY_DST, TEXTURE_BINDING, RENDER_ATTACHMENT } = GPUTextureUsage;
    const create = (format, usage = COPY_DST | TEXTURE_BINDING | RENDER_ATTACHMENT) =>
      device.gpuDevice.createTexture({ size: [5, 3], format, usage });
    const image = noisy(5, 3, false);
    const texture = create("bgra8unorm");
    device.gpuDevice.queue.writeTexture({ texture }, image.data, { bytesPerRow: 20 }, [5, 3]);
    const how = { layout: "nhwc", channels: "bgra" };
    const x = tw.fromImage(texture, { ...how, dtype: "uint8", device });
    same(await x.data(), image.data);
    for (const format of ["rgba8unorm", "rgba32float"]) {
      const target = create(format);
      await tw.draw(x, target, how);
      const crop = { x: 0, y: 1, width: 5, height: 2 };
      const back = tw.fromImage(target, { ...how, crop, dtype: "uint8", device });
      same(await back.data(), image.data.subarray(20));
    }
    await refuses(() => tw.fromImage(create("r32uint"), { device }), "format is r32uint");
    await refuses(() => tw.draw(x, create("r8unorm", COPY_DST), how), "RENDER_ATTACHMENT");
    await refuses(() => tw.draw(tw.zeros([2, 2], { device }), texture), "it must be 2×2");
    const cpu = await tw.Device.open("cpu");
    await refuses(() => tw.fromImage(texture, { device: cpu }), "it must be webgpu");
  },

  async "a frame goes through a model to a canvas with no wait, and nothing new"(device) {
    const model = await tw.Model.load(urlOf("matte"), { device });
    const canvas = new OffscreenCanvas(1, 1);
    const image = noisy(8, 8);
    const show = async () => {
      const layout = { format: "RGBA", codedWidth: 8, codedHeight: 8, timestamp: 0 };
      const frame = new VideoFrame(image.data, layout);
      const input = tw.fromImage(frame, { device });
      frame.close();
      const { matte } = await model.run({ image: input });
      await tw.draw(matte, canvas);
      for (const tensor of [input, matte]) tensor.dispose();
    };
    await device.synchronize();
    const alone = await countCalls(async () => tw.fromImage(image, { width: 3, device }).data());
    same(alone.dispatches, 1);
    await show();
    await show();
    const { waits, buffers, textures, shaders } = await countCalls(show);
    same({ waits, buffers, textures, shaders }, { waits: 0, buffers: 0, textures: 0, shaders: 0 });
    const red = (i) => image.data[i - (i % 4)];
    same(
      pixelsOf(canvas),
      image.data.map((_, i) => (i % 4 === 3 ? 255 : red(i))),
    );
    model.dispose();
  },
};
