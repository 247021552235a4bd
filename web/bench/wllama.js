// The decoder on wllama, which is llama.cpp in a worker. It chooses its own tokens, and the times
// are its own. tools/zoo/gguf_file.py writes its model.

const FIRST_CHARACTER = 0x10000;

export async function measureWllama(job, note) {
  const { prompts, tokens, count, warmUp, logits } = job.decoding;
  const { Wllama } = await import(job.module);
  const wllama = new Wllama({
    default: new URL("wasm/wllama.wasm", location.origin + job.module).href,
  });
  if (!wllama.isSupportWebGPU()) throw new Error("it finds no WebGPU");
  const file = await (await fetch(job.gguf)).blob();
  await wllama.loadModel([file], {
    n_ctx: tokens.length + count,
    n_gpu_layers: 999,
    n_parallel: 1,
  });
  const complete = (prompt, max_tokens) =>
    wllama.createCompletion({
      prompt: String.fromCodePoint(...tokens.slice(0, prompt).map((id) => FIRST_CHARACTER + id)),
      max_tokens,
      temperature: 0,
      ignore_eos: true,
      cache_prompt: false,
    });
  await complete(warmUp, warmUp);
  for (const prompt of prompts) {
    for (const which of ["new", "seen"]) {
      const { choices, timings } = await complete(prompt, count);
      const right = logits[prompt].data;
      const best = right.reduce((most, logit) => Math.max(most, logit));
      const chosen = right[choices[0].text.codePointAt(0) - FIRST_CHARACTER];
      if (!(best - chosen <= job.tolerance * best) || timings.prompt_n !== prompt)
        throw new Error(`its first token after ${prompt} is wrong: ${JSON.stringify(timings)}`);
      note(job.titles.prompt, `${prompt}, ${which}`, timings.prompt_ms);
      note(job.titles.tokens, `after ${prompt}, ${which}`, timings.predicted_per_second);
    }
  }
}
