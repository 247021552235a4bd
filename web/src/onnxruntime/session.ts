// onnxruntime-web's InferenceSession, over a Model.

import { bytesOf, type DType } from "../dtype.js";
import { fail } from "../error.js";
import type { Source } from "../loading.js";
import { type Input, Model, type ValueInfo } from "../model.js";
import { reshape } from "../indexing.js";
import { asarray, Tensor as DeviceTensor } from "../tensor.js";
import { deviceFor, honour, RUN, type SessionOptions } from "./options.js";
import { Tensor } from "./tensor.js";

type Fetches = readonly string[] | Record<string, Tensor | null>;
type Metadata = { name: string; isTensor: true; type: DType; shape: (number | string)[] };

const metadataOf = ({ name, dtype, shape = [] }: ValueInfo): Metadata => ({
  name,
  isTensor: true,
  type: dtype,
  shape,
});

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  readonly #model: Model;
  readonly #locations: SessionOptions["preferredOutputLocation"];

  private constructor(model: Model, options: SessionOptions) {
    this.#model = model;
    this.#locations = options.preferredOutputLocation;
    this.inputMetadata = model.inputs.map(metadataOf);
    this.outputMetadata = model.outputs.map(metadataOf);
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
  }

  static create(source: Source, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBuffer,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static async create(
    source: Source,
    ...rest: (number | SessionOptions | undefined)[]
  ): Promise<InferenceSession> {
    const [offset, length] = rest.filter((part) => typeof part === "number");
    const options = rest.find((part) => typeof part === "object") ?? {};
    const files = (options.externalData ?? []).map((file): [string, Source] => {
      if (typeof file === "string") return [file, file];
      return file instanceof Blob ? [(file as File).name, file] : [file.path, file.data];
    });
    const bytes =
      offset === undefined ? source : new Uint8Array(source as ArrayBuffer, offset, length);
    return new InferenceSession(
      await Model.load(bytes, {
        device: await deviceFor(options),
        externalData: Object.fromEntries(files),
      }),
      options,
    );
  }

  /** `fetches` names the outputs wanted, with a tensor to fill for any of them. */
  async run(
    feeds: Record<string, Tensor>,
    fetches?: Fetches | object,
    options: object = {},
  ): Promise<Record<string, Tensor>> {
    let targets: Record<string, Tensor | null | undefined> = Array.isArray(fetches)
      ? Object.fromEntries(fetches.map((name) => [name as string, null]))
      : { ...(fetches as object) };
    if (!Array.isArray(fetches) && !this.outputNames.some((name) => name in targets))
      [options, targets] = [{ ...targets, ...options }, {}];
    honour("run", options, RUN);
    const names = Object.keys(targets).length > 0 ? Object.keys(targets) : this.outputNames;
    for (const name of names)
      if (!this.outputNames.includes(name))
        fail(`the model has no output "${name}"; it has ${this.outputNames.join(", ")}`);

    const held: DeviceTensor[] = [];
    try {
      // As in onnxruntime-web, feeds that the model does not take are passed over.
      const given = this.inputNames.filter((name) => name in feeds);
      const outputs = await this.#model.run(
        Object.fromEntries(given.map((name) => [name, this.#input(feeds[name], held)])),
      );
      held.push(...Object.values(outputs));
      return Object.fromEntries(
        await Promise.all(
          names.map(
            async (name) =>
              [name, await this.#output(name, outputs[name], targets[name], held)] as const,
          ),
        ),
      );
    } finally {
      for (const tensor of held) tensor.dispose();
    }
  }

  async release(): Promise<void> {
    this.#model.dispose();
  }

  #input(feed: Tensor, held: DeviceTensor[]): Input {
    const { device } = this.#model;
    if (feed.onGpu?.tensor) return feed.onGpu.tensor;
    const layout = { dtype: feed.type, shape: feed.dims, device };
    if (
      feed.location !== "gpu-buffer" &&
      !["bool", "uint8", "uint16", "float16", "bfloat16"].includes(feed.type)
    )
      return { data: feed.data, shape: feed.dims };
    // The arrays of the other types do not tell them apart.
    held.push(
      feed.location === "gpu-buffer"
        ? DeviceTensor.fromGPUBuffer(feed.gpuBuffer, layout)
        : asarray(feed.data, layout),
    );
    return held.at(-1)!;
  }

  async #output(
    name: string,
    result: DeviceTensor,
    target: Tensor | null | undefined,
    held: DeviceTensor[],
  ): Promise<Tensor> {
    const { dtype, shape } = result;
    if (target && (target.type !== dtype || target.dims.join() !== shape.join()))
      fail(
        `output "${name}" is ${dtype} [${shape.join(", ")}]; the tensor given for it must match`,
      );
    if (target?.location === "gpu-buffer") {
      await reshape(result, shape, {
        out: this.#input(target, held) as DeviceTensor,
      }).toGPUBuffer();
      return target;
    }
    if (target) {
      bytesOf(target.data).set(bytesOf(await result.data()));
      return target;
    }
    const location = typeof this.#locations === "object" ? this.#locations[name] : this.#locations;
    if (location !== "gpu-buffer") return new Tensor(dtype, await result.data(), shape);
    // A cache is not row-major, so its buffer is that of a copy, while the cache itself is what is fed back.
    const plain = result.isPlain ? result : reshape(result, shape);
    const buffer = await plain.toGPUBuffer();
    held.splice(held.indexOf(result), 1);
    const tensor = Tensor.fromGpuBuffer(buffer, {
      dims: shape,
      dataType: dtype,
      download: () => plain.data(),
      dispose: () => [plain, result].forEach((part) => part.dispose()),
    });
    tensor.onGpu!.tensor = result;
    return tensor;
  }
}
