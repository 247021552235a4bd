// Programs on Transformers.js, as its users write them. They run in pages and in Node.

import { env, pipeline, RawImage } from "@huggingface/transformers";

export function useHub(path, wasmPaths) {
  Object.assign(env, { localModelPath: path, allowLocalModels: true, allowRemoteModels: false });
  env.useBrowserCache = env.useWasmCache = false;
  if (wasmPaths) env.backends.onnx.wasm.wasmPaths = wasmPaths;
}

async function once(task, model, options, ...parameters) {
  const run = await pipeline(task, model, options);
  try {
    return await run(...parameters);
  } finally {
    await run.dispose();
  }
}

export async function embed(options) {
  const sentences = ["A cat sits on the mat.", "Markets fell sharply on Monday morning."];
  const how = { pooling: "mean", normalize: true };
  return (await once("feature-extraction", "minilm", options, sentences, how)).tolist().flat();
}

export async function generate(options) {
  const model = options.dtype === "q4f16" ? "smollm2" : "smollm2_wide";
  const chat = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "What is the capital of France?" },
  ];
  const how = { max_new_tokens: 8, do_sample: false };
  const [{ generated_text }] = await once("text-generation", model, options, chat, how);
  return generated_text.at(-1).content;
}

/** What one pipeline writes: at first; when the device is lost after a token; after that; and after a loss while it was idle. */
export async function outliveLosses(options) {
  env.localModelPath = "/fixtures/HuggingFaceTB/SmolLM2-135M-Instruct/";
  const write = await pipeline("text-generation", "resolve/main", options);
  const lose = () => env.backends.onnx.webgpu.device.destroy();
  const say = (streamer) =>
    write("w1", { max_new_tokens: 2, do_sample: false, streamer }).then(
      ([{ generated_text }]) => generated_text,
      (error) => error.code ?? String(error),
    );
  let puts = 0;
  const texts = [
    await say(),
    await say({ put: () => ++puts === 2 && lose(), end() {} }),
    await say(),
  ];
  lose();
  await env.backends.onnx.webgpu.device.lost;
  return [...texts, await say()];
}

export async function transcribe(options, { clip }) {
  const how = { language: "en", task: "transcribe", max_new_tokens: 16 };
  const task = "automatic-speech-recognition";
  return (await once(task, "whisper", options, Float32Array.from(clip), how)).text;
}

export function classify(options, { pixels }) {
  const photo = new RawImage(Uint8ClampedArray.from(pixels), 256, 256, 3);
  return once("image-classification", "resnet", options, photo, { top_k: 2 });
}
