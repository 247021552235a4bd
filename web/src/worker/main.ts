// The script of a model's worker.

import { Device } from "../device.js";
import type { Progress } from "../download.js";
import { LocalRunner } from "../local-runner.js";
import { load } from "../runtime.js";
import type { Argument, Call, HostArrays, Method, Reply, Result } from "./messages.js";
import { buffersOf, receiveFiles, sendError } from "./messages.js";

interface Context {
  signal?: AbortSignal;
  onProgress(progress: Progress | number): void;
}

const reply = (message: Reply, transfer: Transferable[] = []) => postMessage(message, { transfer });
const controllers = new Map<number, AbortController>();
let runner: LocalRunner;
let last: Promise<unknown> = Promise.resolve();

const methods: {
  [Name in Method]: (argument: Argument<Name>, context: Context) => Promise<Result<Name>>;
} = {
  async load({ module, kind, options, files }, { onProgress }) {
    await load(module);
    Object.assign(files.options, { onProgress });
    const received = await receiveFiles(files);
    runner = await LocalRunner.load(Device.open(kind, options), received);
    return runner.signature;
  },

  async run({ inputs, outputs }, { signal }) {
    const results = Object.entries(await runner.run(inputs, { outputs, signal }));
    try {
      const reads = results.map(async ([name, x]) => [
        name,
        { data: await x.data(), shape: x.shape, dtype: x.dtype },
      ]);
      return Object.fromEntries(await Promise.all(reads));
    } finally {
      for (const [, tensor] of results) tensor.dispose();
    }
  },

  prepare: (shapes) => runner.prepare(...shapes),
  explain: (shapes) => runner.explain(shapes),
  profile: (inputs, { signal }) => runner.profile(inputs, signal),
  adopt: (winners) => runner.adopt(winners),
  findWinners: (job, context) => runner.findWinners({ ...job, ...context }),
};

async function answer(id: number, method: Method, argument: unknown): Promise<void> {
  const signal = controllers.get(id)?.signal;
  const onProgress = (progress: Progress | number) => reply({ id, progress });
  try {
    const result = await methods[method](argument as never, { signal, onProgress });
    reply({ id, result }, method === "run" ? buffersOf(result as HostArrays) : []);
  } catch (error) {
    reply({ id, error: sendError(error) });
  } finally {
    controllers.delete(id);
  }
}

onmessage = ({ data: call }: MessageEvent<Call>) => {
  if (call.method === "abort") return controllers.get(call.id)?.abort();
  if (call.canAbort) controllers.set(call.id, new AbortController());
  last = last.then(() => answer(call.id, call.method, call.argument));
};
reply("ready");
