// The program that runs on every runtime with onnxruntime-web's interface.

import {
  countCalls,
  emptyRun,
  kernelMilliseconds,
  longestFrame,
  settle,
  watchBuffers,
} from "./meter.js";
import { latency, median, milliseconds } from "./timing.js";

// y = Neg(x), of one float32.
const TINY_MODEL = Uint8Array.fromHex(
  "080a3a320a0b0a017812017922034e65671201675a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a02080142021011",
);
const PASSES = ["new", "seen"];

/** Against the end of `actual`, which for a decoder is the last position. */
export function check(actual, { data: expected }, tolerance) {
  const skipped = actual.length - expected.length;
  let [largest, worst] = [0, 0];
  for (let i = 0; i < expected.length; ++i) {
    largest = Math.max(largest, Math.abs(expected[i]));
    worst = Math.max(worst, Math.abs(actual[skipped + i] - expected[i]));
  }
  if (!(worst <= tolerance * largest))
    throw new Error(`a result is wrong by ${worst / largest} of its largest value`);
}

class Contest {
  constructor(job, note) {
    Object.assign(this, { job, note, onGpu: job.provider === "webgpu" });
  }

  feeds(arrays) {
    const entries = Object.entries(arrays);
    return Object.fromEntries(
      entries.map(([name, { type, data, dims }]) => [name, new this.ort.Tensor(type, data, dims)]),
    );
  }

  async first(feeds) {
    return (await this.session.run(feeds))[this.session.outputNames[0]].data;
  }

  check(actual, expected) {
    check(actual, expected, this.job.tolerance);
  }

  /** The runtime's own start is timed apart from the model's. */
  async start() {
    const { job, note } = this;
    const options = { executionProviders: [job.provider], logSeverityLevel: 3 };
    const started = await milliseconds(async () => {
      this.ort = await import(job.module);
      this.ort.env.webgpu.powerPreference = "high-performance";
      if (!this.onGpu) this.ort.env.wasm.numThreads = Math.min(navigator.hardwareConcurrency, 4);
      this.session = await this.ort.InferenceSession.create(TINY_MODEL, options);
      await this.first({ x: new this.ort.Tensor(Float32Array.of(1)) });
    });
    note("the runtime's start, milliseconds", "", started);

    const feeds = this.feeds(job.first.feeds);
    const presents = Object.keys(feeds)
      .filter((name) => name.startsWith("past"))
      .map((name) => [name.replace("past_key_values", "present"), "gpu-buffer"]);
    if (this.onGpu) options.preferredOutputLocation = Object.fromEntries(presents);
    let loading, running, result;
    const { shaders, shaderBytes } = await countCalls(async () => {
      loading = await milliseconds(
        async () => (this.session = await this.ort.InferenceSession.create(job.model, options)),
      );
      running = await milliseconds(async () => (result = await this.first(feeds)));
    });
    this.check(result, job.first.expected);
    note("from a model's URL to its first result, milliseconds", "", loading + running);
    note("of which the first run, milliseconds", "", running);
    if (this.onGpu) note("shaders of the first run", "", shaders);
    if (this.onGpu) note("shaders of the first run", "KB", Math.round(shaderBytes / 1e3));
  }

  /** What one more `run` asks of the browser, and what the browser takes for that with no work. */
  async dissect(detail, run, bytesUp, bytesDown) {
    if (!this.onGpu) return;
    const device = await this.ort.env.webgpu.device;
    const counts = await countCalls(run);
    const note = (name, value) => this.note(`each run's ${name}`, detail, value);
    for (const name of ["waits", "submissions", "buffers", "bindGroups", "dispatches"])
      this.note("each run's calls", `${detail} ${name}`.trim(), counts[name]);
    note("kernels, milliseconds", await kernelMilliseconds(device, run));
    const empty = emptyRun(device, counts.dispatches, bytesUp, bytesDown);
    await empty();
    note("floor, milliseconds", await latency(this.job, empty));
  }

  async network() {
    const { feeds: arrays, expected } = this.job.first;
    const feeds = this.feeds(arrays);
    const run = () => this.first(feeds);
    if (this.onGpu)
      this.note("the longest run while it settles, milliseconds", "", await settle(run));
    this.check(await run(), expected);
    this.note(
      "latency with host arrays in and out, microseconds",
      "",
      1e3 * (await latency(this.job, run)),
    );
    const bytesUp = Object.values(arrays).reduce((sum, { data }) => sum + data.byteLength, 0);
    await this.dissect("", run, bytesUp, expected.data.byteLength);
  }

  async sentences() {
    const { series, titles } = this.job;
    for (const which of PASSES) {
      const results = [];
      const all = await milliseconds(async () => {
        for (const { feeds } of series) results.push(await this.first(this.feeds(feeds)));
      });
      series.forEach(({ expected }, i) => this.check(results[i], expected));
      this.note(titles.sentence, `of ${which} lengths`, all / series.length);
    }
  }

  /** A generation from an empty cache, which is fed back and disposed of as Transformers.js does. */
  generation() {
    const { tokens } = this.job.decoding;
    const feeds = this.feeds(this.job.first.feeds);
    let length = 0;
    const step = async (count) => {
      const ids = BigInt64Array.from(tokens.slice(length, (length += count)), BigInt);
      feeds.input_ids = new this.ort.Tensor(ids, [1, count]);
      feeds.attention_mask = new this.ort.Tensor(new BigInt64Array(length).fill(1n), [1, length]);
      const { logits, ...presents } = await this.session.run(feeds);
      for (const name in presents) {
        const past = name.replace("present", "past_key_values");
        feeds[past].dispose();
        feeds[past] = presents[name];
      }
      return logits.data;
    };
    return { step, end: () => Object.values(feeds).forEach((tensor) => tensor.dispose()) };
  }

  async generate(prompt, count) {
    const { step, end } = this.generation();
    const [times, logits] = [[], []];
    for (let i = 0; i <= count; ++i)
      times.push(
        await milliseconds(async () => (logits[Math.min(i, 1)] = await step(i ? 1 : prompt))),
      );
    end();
    return [times, logits];
  }

  async decoder() {
    const { titles, decoding } = this.job;
    const { prompts, count, warmUp, logits: right } = decoding;
    await this.generate(warmUp, warmUp);
    for (const prompt of prompts) {
      for (const which of PASSES) {
        const [[first, ...rest], logits] = await this.generate(prompt, count);
        this.check(logits[0], right[prompt]);
        this.check(logits[1], right[prompt + count]);
        const all = rest.reduce((sum, time) => sum + time);
        this.note(titles.prompt, `${prompt}, ${which}`, first);
        this.note(titles.tokens, `after ${prompt}, ${which}`, (1e3 * count) / all);
        if (which === "new")
          this.note("the median token, milliseconds", `after ${prompt}`, median(rest));
      }
      const { step, end } = this.generation();
      const frame = await longestFrame(() => step(prompt));
      this.note("the longest frame during a prompt, milliseconds", `${prompt}`, frame);
      for (let i = 0; i < warmUp; ++i) await step(1);
      await this.dissect(`after ${prompt}`, () => step(1), 8, right[prompt].data.byteLength);
      end();
    }
  }
}

export async function measureSession(job, note) {
  const contest = new Contest(job, note);
  const buffers = watchBuffers();
  await contest.start();
  if (contest.onGpu) {
    note("GPU buffers, MiB", "after the first run", buffers.live / 2 ** 20);
    note("GPU buffers, MiB", "at most until then", buffers.peak / 2 ** 20);
  }
  if (job.decoding) await contest.decoder();
  else await (job.series.length > 0 ? contest.sentences() : contest.network());
}
