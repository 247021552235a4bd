// onnxruntime-web's InferenceSession, over a Model.

import { ARRAYS, bytesOf, type DType, type TypedArray } from "../dtype.js";
import { fail, type TilewrightError } from "../error.js";
import { reshape } from "../generated.js";
import type { Source } from "../sources.js";
import type { Model } from "../model.js";
import type { Input, ValueInfo } from "../model-types.js";
import { Tensor as DeviceTensor } from "../tensor.js";
import { keptOnGpu, lostWith } from "./outputs.js";
import { loadFor, locationsOf } from "./providers.js";
import type * as types from "./session-types.js";
import { AnyTensor, type Tensor } from "./tensor.js";

type Targets = Record<string, AnyTensor | null | undefined>;
/** What a run gives holds no strings. */
type Result = Tensor & { readonly data: TypedArray };

export declare namespace InferenceSession {
  type OnnxValueMapType = { readonly [name: string]: Tensor };
  type NullableOnnxValueMapType = { readonly [name: string]: Tensor | null };
  type FeedsType = OnnxValueMapType;
  type FetchesType = readonly string[] | NullableOnnxValueMapType;
  type ReturnType = OnnxValueMapType;
  type SessionOptions = types.SessionOptions;
  type RunOptions = types.RunOptions;

  type ExecutionProviderOption = { readonly name: string };
  type Provider<Name> = types.ExecutionProviderOption & { readonly name: Name };
  type CpuExecutionProviderOption = Provider<"cpu">;
  type WebAssemblyExecutionProviderOption = Provider<"wasm">;
  type WebGpuExecutionProviderOption = Provider<"webgpu">;
  type WebGLExecutionProviderOption = Provider<"webgl">;
  type WebNNExecutionProviderOption = Provider<"webnn">;
  type CudaExecutionProviderOption = Provider<"cuda">;
  type DmlExecutionProviderOption = Provider<"dml">;
  type CoreMLExecutionProviderOption = Provider<"coreml">;
  type NnapiExecutionProviderOption = Provider<"nnapi">;
  type QnnExecutionProviderOption = Provider<"qnn">;
  type TensorRtExecutionProviderOption = Provider<"tensorrt">;
  type XnnpackExecutionProviderOption = Provider<"xnnpack">;
  type ExecutionProviderName =
    | ("cpu" | "wasm" | "webgpu" | "webgl" | "webnn" | "cuda")
    | ("dml" | "coreml" | "nnapi" | "qnn" | "tensorrt" | "xnnpack");
  type ExecutionProviderOptionMap = { [Name in ExecutionProviderName]: Provider<Name> };
  type ExecutionProviderConfig = NonNullable<SessionOptions["executionProviders"]>[number];

  type ValueMetadataBase = { readonly name: string };
  type NonTensorValueMetadata = ValueMetadataBase & { readonly isTensor: false };
  type TensorValueMetadata = ValueMetadataBase & {
    readonly isTensor: true;
    readonly type: Tensor.Type;
    readonly shape: readonly (number | string)[];
  };
  type ValueMetadata = NonTensorValueMetadata | TensorValueMetadata;
}

function checkRun({ terminate, activeLoraAdapters }: types.RunOptions): void {
  if (terminate) fail("run: terminate is true, which cannot be honoured; it must be false");
  if (activeLoraAdapters?.length) fail("run: activeLoraAdapters cannot be honoured; give none");
}

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.TensorValueMetadata[];
  readonly #model: Model;
  readonly #locations: types.SessionOptions["preferredOutputLocation"];

  private constructor(model: Model, options: types.SessionOptions) {
    const metadataOf = ({ name, dtype, shape = [] }: ValueInfo) => ({
      name,
      isTensor: true as const,
      type: dtype,
      shape: shape.map((size) => options.freeDimensionOverrides?.[size] ?? size),
    });
    this.#model = model;
    this.#locations = options.preferredOutputLocation;
    this.inputMetadata = model.inputs.map(metadataOf);
    this.outputMetadata = model.outputs.map(metadataOf);
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
  }

  static create(source: Source, options?: types.SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: types.SessionOptions,
  ): Promise<InferenceSession>;
  static async create(
    source: Source,
    ...rest: (number | types.SessionOptions | undefined)[]
  ): Promise<InferenceSession> {
    const [offset, length] = rest.filter((part) => typeof part === "number");
    const options = rest.find((part) => typeof part === "object") ?? {};
    for (const location of locationsOf(options))
      if (!["cpu", "cpu-pinned", "gpu-buffer"].includes(location))
        fail(
          `InferenceSession: preferredOutputLocation is ${location}, which cannot be honoured; it must be cpu or gpu-buffer`,
        );
    const files = (options.externalData ?? []).map((file): [string, Source] => {
      if (typeof file === "string") return [file, file];
      return file instanceof Blob ? [(file as File).name, file] : [file.path, file.data];
    });
    const bytes =
      offset === undefined ? source : new Uint8Array(source as ArrayBuffer, offset, length);
    const externalData = Object.fromEntries(files);
    const model = await loadFor(options, bytes, externalData);
    return new InferenceSession(model, options);
  }

  /** `fetches` names the outputs wanted, with a tensor to fill for any of them. */
  async run(
    feeds: InferenceSession.FeedsType,
    fetches?: InferenceSession.FetchesType | types.RunOptions,
    options: types.RunOptions = {},
  ): Promise<Record<string, Result>> {
    let targets: Targets = Array.isArray(fetches)
      ? Object.fromEntries(fetches.map((name) => [name as string, null]))
      : { ...(fetches as object) };
    if (!Array.isArray(fetches) && !this.outputNames.some((name) => name in targets))
      [options, targets] = [{ ...targets, ...options }, {}];
    checkRun(options);
    for (const name in targets)
      if (!this.outputNames.includes(name))
        fail(`the model has no output "${name}"; it has ${this.outputNames.join(", ")}`);
    const names = Object.keys(targets).length > 0 ? Object.keys(targets) : this.outputNames;

    const held = new Set<Disposable>();
    try {
      // The caller's buffers can only be wrapped once the new device is known.
      if (this.#model.device.failure) await this.#model.recover();
      const inputs: Record<string, Input> = {};
      // Feeds that the model does not take are passed over.
      for (const name in feeds)
        if (feeds[name] && this.#model.accepted.has(name))
          inputs[name] = this.#input(name, feeds[name] as AnyTensor, held);
      const outputs = await this.#model.run(inputs, { outputs: names });
      for (const name in outputs) held.add(outputs[name]);
      return (await this.#deliver(names, outputs, targets, held)) as never;
    } catch (error) {
      // Transformers.js, which gives its sessions a `config`, chains all of a page's runs on one
      // promise, so that one rejection fails them all for good. It meets the error in the outputs.
      if (!("config" in this) || (error as TilewrightError).code !== "device_lost") throw error;
      return Object.fromEntries(names.map((name) => [name, lostWith(error)])) as never;
    } finally {
      for (const tensor of held) tensor[Symbol.dispose]();
    }
  }

  async release(): Promise<void> {
    this.#model.dispose();
  }

  startProfiling(): void {
    console.warn("tilewright: a session keeps no profile; Model.profile gives one");
  }

  endProfiling(): void {}

  /** A feed may be a Tensor of onnxruntime-common's. */
  #input(name: string, feed: AnyTensor, held: Set<Disposable>): Input {
    const [dtype, shape] = [feed.type as DType, feed.dims];
    if (!Object.hasOwn(ARRAYS, dtype))
      fail(
        `"${name}" is of type ${dtype}; it must be a Tensor of ${Object.keys(ARRAYS).join(", ")}`,
      );
    if (feed.location !== "gpu-buffer") return { data: feed.data as TypedArray, shape, dtype };
    const own = feed.onGpu?.tensor;
    if (own?.shape.length === shape.length && own.shape.every((size, i) => size === shape[i]))
      return own;
    const tensor = own
      ? reshape(own, shape)
      : DeviceTensor.fromGPUBuffer(feed.gpuBuffer, { dtype, shape, device: this.#model.device });
    held.add(tensor);
    return tensor;
  }

  /** All the copies are queued before any read, so that the reads and the checks share one wait. */
  async #deliver(
    names: readonly string[],
    outputs: Record<string, DeviceTensor>,
    targets: Targets,
    held: Set<Disposable>,
  ): Promise<Record<string, AnyTensor>> {
    const { bridge } = this.#model.device;
    const delivered: Record<string, AnyTensor> = {};
    const toRead: [string, DeviceTensor][] = [];
    const kept: DeviceTensor[] = [];
    for (const name of names) {
      const [result, target] = [outputs[name], targets[name]];
      const { dtype, shape } = result;
      const location =
        typeof this.#locations === "object" ? this.#locations[name] : this.#locations;
      if (target && (target.type !== dtype || target.dims.join() !== shape.join()))
        fail(
          `output "${name}" is ${dtype} [${shape.join(", ")}]; the tensor given for it must match`,
        );
      delivered[name] = target!;
      if (target?.location === "gpu-buffer") {
        reshape(result, shape, { out: this.#input(name, target, held) as DeviceTensor });
      } else if (!target && location === "gpu-buffer" && bridge) {
        delivered[name] = keptOnGpu(result);
        kept.push(result);
      } else {
        const plain = result.isPlain ? result : reshape(result, shape);
        held.add(plain);
        toRead.push([name, plain]);
      }
    }
    const reads = toRead.map(async ([name, plain]) => {
      const data = await plain.data();
      if (delivered[name]) bytesOf(delivered[name].data as TypedArray).set(bytesOf(data));
      else delivered[name] = new AnyTensor(plain.dtype, data, [...plain.shape]);
    });
    // Each output carries all the checks of its run.
    await Promise.all(
      reads.length > 0 ? reads : [outputs[names[0]].check(), bridge?.queue.flush()],
    );
    for (const result of kept) held.delete(result);
    return delivered;
  }
}
