// From a video's frame, through a model, to a canvas on the page. Each frame is finished on the
// device before the next begins.

import { countCalls } from "./meter.js";
import { latency } from "./timing.js";

// In levels of 255. The frame's 8-bit YUV is rounded, and the model magnifies that.
const MEAN_ERROR = 2.5;
const WORST_ERROR = 24;

function pixelsOf(canvas) {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  return copy.getImageData(0, 0, canvas.width, canvas.height).data;
}

/** Whether what WebGPU draws reaches the rest of the browser. */
export async function showsCanvas(adapter) {
  const device = await adapter.requestDevice();
  const context = document.body.appendChild(document.createElement("canvas")).getContext("webgpu");
  context.configure({ device, format: navigator.gpu.getPreferredCanvasFormat() });
  const view = context.getCurrentTexture().createView();
  const colorAttachments = [{ view, clearValue: [1, 0, 0, 1], loadOp: "clear", storeOp: "store" }];
  const encoder = device.createCommandEncoder();
  encoder.beginRenderPass({ colorAttachments }).end();
  device.queue.submit([encoder.finish()]);
  return pixelsOf(context.canvas)[0] === 255;
}

/**
 * A route's three steps each take what the last gave. `finish` frees that, and waits for the device.
 * `look` draws a result, and gives the canvas's pixels.
 */
async function ourRoute(job, canvas, [, , height, width]) {
  const tw = await import(job.module);
  const device = await tw.Device.open(job.provider === "webgpu" ? "webgpu" : "cpu");
  const model = await tw.Model.load(job.model, { device });
  const context = device.gpuDevice && canvas.getContext("webgpu");
  const usage = GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.TEXTURE_BINDING;
  const format = navigator.gpu.getPreferredCanvasFormat();
  context?.configure({ device: device.gpuDevice, format, usage });
  return {
    async look(result) {
      await tw.draw(result, canvas);
      if (!context) return pixelsOf(canvas);
      // The canvas's texture lasts only until it is shown, so this must not wait.
      const drawing = tw.draw(result, canvas);
      const how = { dtype: "uint8", layout: "nhwc", channels: "rgba", device };
      return (
        await Promise.all([tw.fromImage(context.getCurrentTexture(), how).data(), drawing])
      )[0];
    },
    read: (frame) => tw.fromImage(frame, { width, height, device }),
    run: async (image) => Object.values(await model.run({ image }))[0],
    draw: (result) => tw.draw(result, canvas),
    finish(...tensors) {
      for (const tensor of tensors) tensor.dispose();
      return device.synchronize();
    },
  };
}

/** As onnxruntime-web's examples do it, but with every canvas and array made only once. */
async function usualRoute(job, canvas, [, depth, height, width]) {
  const ort = await import(job.module);
  ort.env.webgpu.powerPreference = "high-performance";
  const options = { executionProviders: [job.provider], logSeverityLevel: 3 };
  const session = await ort.InferenceSession.create(job.model, options);
  const scaler = new OffscreenCanvas(width, height).getContext("2d", {
    willReadFrequently: job.scalesOnCpu,
  });
  const screen = Object.assign(canvas, { width, height }).getContext("2d");
  const pixels = width * height;
  const planes = new Float32Array(3 * pixels);
  const shown = new ImageData(width, height);
  const plane = depth === 1 ? 0 : pixels;
  return {
    read(frame) {
      scaler.drawImage(frame, 0, 0, width, height);
      const { data } = scaler.getImageData(0, 0, width, height);
      for (let i = 0; i < pixels; ++i) {
        planes[i] = data[4 * i] / 255;
        planes[pixels + i] = data[4 * i + 1] / 255;
        planes[2 * pixels + i] = data[4 * i + 2] / 255;
      }
      return new ort.Tensor("float32", planes, [1, 3, height, width]);
    },
    run: async (image) => Object.values(await session.run({ image }))[0],
    draw({ data: values }) {
      const { data } = shown;
      for (let i = 0; i < pixels; ++i) {
        data[4 * i] = 255 * values[i];
        data[4 * i + 1] = 255 * values[plane + i];
        data[4 * i + 2] = 255 * values[2 * plane + i];
        data[4 * i + 3] = 255;
      }
      screen.putImageData(shown, 0, 0);
    },
    look(result) {
      this.draw(result);
      return pixelsOf(canvas);
    },
    finish() {},
  };
}

function check(data, { data: expected, dims: [, depth, height, width] }) {
  const pixels = width * height;
  let [sum, worst] = [0, 0];
  for (let i = 0; i < 3 * pixels; ++i) {
    const level = data[4 * (i % pixels) + Math.floor(i / pixels)];
    const error = Math.abs(level - 255 * expected[i % (depth * pixels)]);
    [sum, worst] = [sum + error, Math.max(worst, error)];
  }
  const mean = sum / (3 * pixels);
  if (!(mean <= MEAN_ERROR && worst <= WORST_ERROR))
    throw new Error(`the canvas is wrong by ${mean} levels on average, and by ${worst} at worst`);
  return mean;
}

export async function measureVideo(job, note) {
  const { width: codedWidth, height: codedHeight, frames, expected } = job.video;
  const canvas = document.body.appendChild(document.createElement("canvas"));
  const route = await (job.isOurs ? ourRoute : usualRoute)(job, canvas, expected[0].dims);
  const colorSpace = {
    matrix: "bt709",
    primaries: "bt709",
    transfer: "iec61966-2-1",
    fullRange: false,
  };
  let timestamp = 0;
  // Each frame is new, as a camera's is, so that the browser can keep nothing of the last.
  const read = () => {
    const { data } = frames[timestamp++ % frames.length];
    const layout = { format: "I420", codedWidth, codedHeight, colorSpace, timestamp };
    const frame = new VideoFrame(data, layout);
    const image = route.read(frame);
    frame.close();
    return image;
  };
  const show = async () => {
    const image = read();
    const result = await route.run(image);
    await route.draw(result);
    await route.finish(image, result);
  };

  const errors = [];
  for (const right of expected)
    errors.push(check(await route.look(await route.run(read())), right));
  note("each run's mean error on the canvas, levels of 255", "", Math.max(...errors));
  await show();
  note("from video to canvas, frames a second", "", 1e3 / (await latency(job, show)));

  const image = read();
  const result = await route.run(image);
  const steps = {
    "to a tensor": () => route.finish(read()),
    "the model": async () => route.finish(await route.run(image)),
    "to the canvas": async () => (await route.draw(result), route.finish()),
  };
  for (const [name, step] of Object.entries(steps))
    note("each step of a frame alone, milliseconds", name, await latency(job, step));
  if (job.provider === "webgpu") note("each run's read-backs", "", (await countCalls(show)).reads);
}
