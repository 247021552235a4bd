// An ordinary Transformers.js program. Nothing here knows which runtime is under it.

import type { DataType, Message, TextGenerationPipeline } from "@huggingface/transformers";
import type { Choice } from "../hub.js";
import { answer } from "../workers.js";

/** A worker keeps the model of its first request. */
export interface Request {
  model: Choice & { hub: string; device: "webgpu" | "wasm"; dtype: DataType };
  messages: Message[];
  length: number;
}

/** `times` are the seconds from the start of the reply to each token so far. */
export type Event = { loaded: number; total: number } | { text: string; times: number[] };

let generator: TextGenerationPipeline | undefined;

async function load(
  { name, files, hub, device, dtype }: Request["model"],
  tell: (event: Event) => void,
) {
  const { env, pipeline } = await import("@huggingface/transformers");
  env.remoteHost = hub;
  if (files) {
    env.useBrowserCache = false;
    env.fetch = async (url) => {
      const file = files.get(String(url).split("/resolve/main/").at(-1)!);
      const headers = { "content-length": String(file?.size ?? 0) };
      return new Response(file, { status: file ? 200 : 404, headers });
    };
  }
  const loaded = await pipeline("text-generation", name, {
    device,
    dtype,
    progress_callback(event) {
      if (event.status === "progress_total") tell({ loaded: event.loaded, total: event.total });
    },
  });
  // The first tokens compile kernels, and would spoil the rate.
  await loaded("Hello", { max_new_tokens: 3 });
  return loaded;
}

answer<Request, Event>(async ({ model, messages, length }, tell) => {
  const { TextStreamer } = await import("@huggingface/transformers");
  generator ??= await load(model, tell);
  const times: number[] = [];
  let text = "";
  const start = performance.now();
  const streamer = new TextStreamer(generator.tokenizer, {
    skip_prompt: true,
    token_callback_function: () => times.push((performance.now() - start) / 1e3),
    callback_function: (part) => tell({ text: (text += part), times }),
  });
  tell({ text, times });
  await generator(messages, { max_new_tokens: length, do_sample: false, streamer });
  tell({ text, times });
});
