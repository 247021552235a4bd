// Queues the shaders that cross between textures and tensors, in order with a device's other work.

import { ARRAYS, bytesOf, type DType } from "../dtype.js";
import { fail } from "../error.js";
import { type Queue, roundUp, Usage } from "../queue.js";
import type { Encoding } from "./encoding.js";
import { readPixels } from "./on-cpu.js";
import type { Rectangle, Sampling } from "./sampling.js";
import * as shaders from "./shaders.js";
import { type BrowserImage, type Canvas, type ImageSource, type Pixels } from "./sources.js";
import { isPixels, isTexture } from "./sources.js";

const TEXTURE_USAGE = { COPY_DST: 2, TEXTURE_BINDING: 4, RENDER_ATTACHMENT: 16 };
// The formats that every device can both read as floats and render to.
const FORMATS = /^((r|rg|rgba)(8unorm|16float|32float)|bgra8unorm|rgb10a2unorm)(-srgb)?$/;
const MAX_GRID_WIDTH = 65535;

/** A row-major tensor at the start of its buffer. */
export interface Elements {
  buffer: GPUBuffer;
  dtype: DType;
  encoding: Encoding;
}

function checkTexture(operation: string, texture: GPUTexture, usage: keyof typeof TEXTURE_USAGE) {
  const { format, dimension, depthOrArrayLayers, sampleCount } = texture;
  if (!(texture.usage & TEXTURE_USAGE[usage]))
    fail(`${operation}: the texture's usage is ${texture.usage}; it must include ${usage}`);
  if (!FORMATS.test(format))
    fail(
      `${operation}: the texture's format is ${format}; it must be of 8-bit unorm, 16-bit or 32-bit float colours, or rgb10a2unorm`,
    );
  if (dimension !== "2d" || depthOrArrayLayers !== 1 || sampleCount !== 1)
    fail(
      `${operation}: the texture is ${dimension}, with ${depthOrArrayLayers} layers and ${sampleCount} samples; it must be 2d, with one of each`,
    );
}

export class ImageKernels {
  readonly #queue: Queue;
  readonly #device: GPUDevice;
  readonly #pipelines = new Map<string, { compiled: Promise<unknown>; ready?: GPUPipelineBase }>();
  #arguments?: GPUBuffer;
  /** The texture that the last image went through. */
  #spare?: GPUTexture;

  constructor(queue: Queue) {
    this.#queue = queue;
    this.#device = queue.device;
  }

  /** Any source but a texture is copied at once, even if the kernel must wait its turn. */
  encode(source: ImageSource, sampling: Sampling, elements: Elements): void {
    const queue = this.#queue;
    const tensor = this.#binding("fromImage", elements);
    if (isTexture(source)) checkTexture("fromImage", source, "TEXTURE_BINDING");
    const texture = isTexture(source) ? source : this.#copy(source, sampling.from);
    const from = texture === source ? sampling.from : { ...sampling.from, x: 0, y: 0 };
    const values = shaders.encodeArguments(elements.dtype, elements.encoding, {
      ...sampling,
      from,
    });
    const groups = Math.ceil(tensor.size / 4 / shaders.THREADS);
    const height = Math.ceil(groups / MAX_GRID_WIDTH);
    const compile = () =>
      this.#device.createComputePipelineAsync({
        layout: "auto",
        compute: { module: this.#module(shaders.ENCODE), entryPoint: "main" },
      });
    this.#enqueue("fromImage", compile, (pipeline) => {
      const group = this.#bind(pipeline, values, tensor, texture.createView());
      queue.dispatch(pipeline, group, Math.ceil(groups / height), height, 0);
      queue.submit(); // The next image's copy would overtake it.
      if (texture === source) return;
      this.release();
      this.#spare = texture;
    });
  }

  drawOnTexture(elements: Elements, texture: GPUTexture): void {
    const { width, height } = elements.encoding;
    checkTexture("draw", texture, "RENDER_ATTACHMENT");
    if (texture.width !== width || texture.height !== height)
      fail(
        `draw: the texture is ${texture.width}×${texture.height}; it must be ${width}×${height}, as the tensor is`,
      );
    this.#draw(elements, texture.format, false, () => texture);
  }

  /** A canvas that the caller has configured for this device keeps its format and its alpha mode. */
  drawOnCanvas(elements: Elements, canvas: Canvas): void {
    const { width, height } = elements.encoding;
    this.#checkSides("draw", elements.encoding);
    const context =
      (canvas as OffscreenCanvas).getContext("webgpu") ??
      fail("draw: the canvas has a context of another kind; a tensor on webgpu needs a webgpu one");
    const device = this.#device;
    if (context.getConfiguration()?.device !== device) {
      const format = navigator.gpu.getPreferredCanvasFormat();
      context.configure({ device, format, alphaMode: "premultiplied" });
    }
    const { format, alphaMode, usage } = context.getConfiguration()!;
    if (!(usage! & TEXTURE_USAGE.RENDER_ATTACHMENT))
      fail(`draw: the canvas's usage is ${usage}; it must include RENDER_ATTACHMENT`);
    this.#draw(elements, format, alphaMode === "premultiplied", () => {
      if (canvas.width !== width || canvas.height !== height)
        Object.assign(canvas, { width, height });
      return context.getCurrentTexture();
    });
  }

  /** Frees what it keeps for the next image. */
  release(): void {
    this.#spare?.destroy();
    this.#spare = undefined;
  }

  /** `target` is called when the work's turn comes, since a canvas's texture soon expires. */
  #draw(
    elements: Elements,
    format: GPUTextureFormat,
    premultiplies: boolean,
    target: () => GPUTexture,
  ): void {
    const tensor = this.#binding("draw", elements);
    const values = shaders.decodeArguments(elements.dtype, elements.encoding);
    const compile = () => {
      const module = this.#module(shaders.DECODE);
      const constants = { premultiplies: Number(premultiplies) };
      const fragment = { module, entryPoint: "paint", constants, targets: [{ format }] };
      return this.#device.createRenderPipelineAsync({
        layout: "auto",
        vertex: { module, entryPoint: "cover" },
        fragment,
      });
    };
    this.#enqueue(`draw ${format} ${premultiplies}`, compile, (pipeline) => {
      const group = this.#bind(pipeline, values, tensor);
      const view = target().createView({ mipLevelCount: 1 });
      const pass = this.#queue
        .encoder()
        .beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.draw(3);
      pass.end();
      this.#queue.submit();
    });
  }

  /** The crop, in the corner of a texture of our own. */
  #copy(source: Pixels | BrowserImage, crop: Rectangle): GPUTexture {
    const { x, y, width, height } = crop;
    const { queue } = this.#device;
    this.#checkSides("fromImage", crop);
    if (!this.#spare || this.#spare.width < width || this.#spare.height < height) {
      this.release();
      const usage = Object.values(TEXTURE_USAGE).reduce((all, bit) => all | bit);
      this.#spare = this.#queue.watch("out-of-memory", () =>
        this.#device.createTexture({ size: { width, height }, format: "rgba8unorm", usage }),
      );
    }
    const texture = this.#spare;
    const write = (pixels: Pixels, first: number) => {
      const layout = { offset: 4 * first, bytesPerRow: 4 * pixels.width };
      queue.writeTexture({ texture }, bytesOf(pixels.data), layout, { width, height });
    };
    this.#queue.watch("validation", () => {
      if (isPixels(source)) return write(source, y * source.width + x);
      try {
        queue.copyExternalImageToTexture({ source, origin: { x, y } }, { texture }, [
          width,
          height,
        ]);
      } catch {
        // Firefox takes no video here. A source that cannot be read at all fails again.
        write(readPixels(source, crop), 0);
      }
    });
    this.#spare = undefined;
    return texture;
  }

  #checkSides(operation: string, { width, height }: { width: number; height: number }): void {
    const limit = this.#device.limits.maxTextureDimension2D;
    if (Math.max(width, height) > limit)
      fail(
        `${operation}: the image is ${width}×${height}; on this device a side must be at most ${limit}`,
        "unsupported",
      );
  }

  #binding(operation: string, { buffer, dtype, encoding }: Elements) {
    const count = encoding.width * encoding.height * encoding.channels.length;
    const size = roundUp(count * ARRAYS[dtype].BYTES_PER_ELEMENT, 4);
    const limit = this.#device.limits.maxStorageBufferBindingSize;
    if (size > limit)
      fail(
        `${operation}: the tensor has ${size} bytes; on this device it must have at most ${limit}`,
        "unsupported",
      );
    return { buffer, size };
  }

  #module(code: string): GPUShaderModule {
    return this.#queue.watch("validation", () => this.#device.createShaderModule({ code }));
  }

  #bind(pipeline: GPUPipelineBase, values: ArrayBuffer, ...rest: GPUBindingResource[]) {
    const usage = Usage.Uniform | Usage.CopyTarget;
    const buffer = (this.#arguments ??= this.#queue.createBuffer(shaders.ARGUMENT_BYTES, usage));
    this.#queue.writeNow(buffer, 0, new Uint8Array(values));
    const entries = [{ buffer }, ...rest].map((resource, binding) => ({ binding, resource }));
    return this.#device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  }

  #enqueue<Pipeline extends GPUPipelineBase>(
    name: string,
    compile: () => Promise<Pipeline>,
    task: (pipeline: Pipeline) => void,
  ): void {
    if (!this.#pipelines.has(name)) {
      const compiled = compile().then(
        (ready) => (this.#pipelines.get(name)!.ready = ready),
        (error: Error) => this.#queue.fail(`a ${name} kernel did not compile: ${error.message}`),
      );
      this.#pipelines.set(name, { compiled });
    }
    const pipeline = this.#pipelines.get(name)!;
    if (!pipeline.ready) this.#queue.enqueue(() => pipeline.compiled);
    this.#queue.enqueue(() => task(pipeline.ready as Pipeline));
  }
}
