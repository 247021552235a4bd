// The page of the browser benchmark. It does the job that tools/bench/browser.py gives it, and posts back
// figures by the title of a table, and then by a row's detail.

import { measureSession } from "./sessions.js";
import { measureTuning } from "./tuning.js";
import { measureVideo, showsCanvas } from "./video.js";
import { measureWllama } from "./wllama.js";

async function describe(job) {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  const { info } = adapter;
  const name = [
    `${info.description || info.vendor} (${info.architecture})`,
    navigator.userAgent.match(/Chrome\/\d+/),
  ];
  return {
    name: name.join(" in "),
    isSoftware: info.isFallbackAdapter,
    showsCanvas: job.canvas && (await showsCanvas(adapter)),
  };
}

/** The flag that gives a headless Chromium its GPU also offers features that visitors lack. */
function hideExperiments() {
  const { get } = Object.getOwnPropertyDescriptor(GPUAdapter.prototype, "features");
  Object.defineProperty(GPUAdapter.prototype, "features", {
    get() {
      return new Set([...get.call(this)].filter((name) => !name.startsWith("chromium-")));
    },
  });
}

const ARRAYS = {
  uint8: Uint8Array,
  float32: Float32Array,
  float16: Float16Array,
  int64: BigInt64Array,
};

/** Gives each description of an array its `data`. */
async function fetchArrays(part) {
  if (part?.url) part.data = new ARRAYS[part.type](await (await fetch(part.url)).arrayBuffer());
  else if (typeof part === "object")
    for (const inner of Object.values(part)) await fetchArrays(inner);
}

async function work() {
  const job = await (await fetch("/job")).json();
  if (job.describe) return describe(job);
  if (!job.experimental) hideExperiments();
  await fetchArrays(job);
  const figures = {};
  const note = (title, detail, value) => {
    if (value !== undefined) (figures[title] ??= {})[detail] = value;
  };
  const kinds = { gguf: measureWllama, video: measureVideo, tunes: measureTuning };
  await (kinds[Object.keys(kinds).find((kind) => job[kind])] ?? measureSession)(job, note);
  return figures;
}

const reply = await work().then(
  (value) => ({ value }),
  (error) => ({ error: String(error?.message ?? error) }),
);
await fetch("/", { method: "POST", body: JSON.stringify(reply) });
