// Packages built on onnxruntime-web, unmodified. Each program also runs on the real one, which
// gives the right answers.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bundle, HUB, installSwapped, listImglyAssets } from "./clients/project.js";
import { makeModels, PEER } from "./clients/project.js";
import { FIXTURES, launch, open, serve, THOROUGH, unlessThorough, WEB } from "./harness.js";

const skip = unlessThorough;
const quickly = (quick, rest) => (THOROUGH ? [...quick, ...rest] : quick);

makeModels(
  ...quickly(
    ["minilm", "smollm2", "speech", "photo"],
    ["smollm2_wide", "whisper", "resnet", "kokoro"],
  ),
);
const project = installSwapped({
  "@huggingface/transformers": "4.3.2",
  "@ricky0123/vad-web": "0.0.31",
  ...(THOROUGH && {
    "@imgly/background-removal": "1.7.0",
    "@imgly/background-removal-data": "1.4.5",
    "kokoro-js": "1.2.1",
  }),
});
const programs = quickly(["pipelines", "voice"], ["cutout", "speaker"]);
const toPeer = {
  "onnxruntime-web/webgpu": join(PEER, "dist/ort.webgpu.min.mjs"),
  "onnxruntime-web/wasm": join(PEER, "dist/ort.wasm.min.mjs"),
  "onnxruntime-web": join(PEER, "dist/ort.wasm.min.mjs"),
};
await bundle(project, "ours", programs);
await bundle(project, "peer", programs, toPeer);
if (THOROUGH) listImglyAssets(project);

const browser = await launch();
const url = await serve(
  {
    bundles: join(project, "bundles"),
    modules: join(project, "node_modules"),
    imgly: join(project, "imgly"),
    peer: join(PEER, "dist"),
    hub: HUB,
    fixtures: FIXTURES,
  },
  // Some of these packages make functions from text. None may reach another host.
  "default-src 'self' blob: data: 'unsafe-eval'",
);
// Transformers.js then refuses fp16, whatever the runtime.
const lacksF16 = await (
  await open(browser, url)
).evaluate(async () => !(await navigator.gpu.requestAdapter()).features.has("shader-f16"));
const clip = [...new Float32Array(new Uint8Array(readFileSync(join(HUB, "speech/clip"))).buffer)];
const samples = { clip, pixels: [...readFileSync(join(HUB, "photo/pixels"))] };

/** What kokoro-js asks of the hub is on this machine. Its voices come in its package. */
function standInForHub(page) {
  return page.addInitScript(() => {
    const { fetch } = globalThis;
    globalThis.fetch = (source, ...rest) => {
      const path = String(source)
        .replace(/^https:.*\/voices\//, "/modules/kokoro-js/voices/")
        .replace(/^https:.*\/test\/(\w+)\/resolve\/main/, "/hub/$1");
      return fetch(typeof source === "string" ? path : source, ...rest);
    };
  });
}

async function inPage(runtime, program, name, options) {
  const page = await open(browser, url);
  await standInForHub(page);
  await page.reload();
  const fetched = [];
  page.on("request", (request) => fetched.push(request.url()));
  const wasmPaths = runtime === "peer" ? `${url}peer/` : undefined;
  try {
    const [result, dispatches] = await page.evaluate(
      async ([path, name, options, samples]) => {
        let dispatches = 0;
        const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
        GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...sizes) {
          ++dispatches;
          dispatchWorkgroups.apply(this, sizes);
        };
        const program = await import(path);
        program.useHub?.("/hub/", options.wasmPaths);
        return [await program[name](options, samples), dispatches];
      },
      [`/bundles/${runtime}/${program}.js`, name, { ...options, wasmPaths }, samples],
    );
    const isOurs = fetched.some((path) => /tilewright[^/]*\.wasm$/.test(path));
    const onGpu = /gpu/.test(JSON.stringify(options));
    assert.deepEqual([isOurs, dispatches > 0], [runtime !== "peer", onGpu]);
    return result;
  } finally {
    await page.close();
  }
}

function inNode(name, options) {
  const script = `
    import { readFileSync } from "node:fs";
    import { configure } from "onnxruntime-node/tilewright";
    import * as program from "./programs/pipelines.js";
    const [name, options, samples] = JSON.parse(readFileSync(0));
    if (options.device === "webgpu")
      configure({ gpu: (await import("${join(WEB, "node_modules/webgpu/index.js")}")).create([]) });
    program.useHub("${HUB}");
    console.log(JSON.stringify(await program[name](options, samples)));
    process.exit(0);`;
  const input = JSON.stringify([name, options, samples]);
  const words = ["--input-type=module", "--eval", script];
  return JSON.parse(execFileSync("node", words, { cwd: project, input }));
}

/** Numbers may differ by `allowed`. All else must be the same. */
function agree(actual, expected, allowed) {
  if (typeof expected === "number")
    return assert.ok(Math.abs(actual - expected) <= allowed, `${actual} is not ${expected}`);
  if (typeof expected !== "object") return assert.equal(actual, expected);
  assert.deepEqual(Object.keys(actual), Object.keys(expected));
  for (const key in expected) agree(actual[key], expected[key], allowed);
}

// Of unit vectors and probabilities. In q8, a last bit can move an activation by a whole step.
const ALLOWED = { fp32: 1e-5, fp16: 3e-3, q8: 3e-2, q4f16: 3e-3 };
const DTYPES = Object.keys(ALLOWED);
const PIPELINES = {
  embed: quickly(["q8"], ["fp32", "fp16", "q4f16"]),
  generate: quickly(["q4f16"], ["fp32", "fp16", "q8"]),
  transcribe: quickly([], DTYPES),
  classify: quickly([], DTYPES),
};

for (const [name, dtypes] of Object.entries(PIPELINES)) {
  for (const dtype of dtypes) {
    test(`Transformers.js can ${name} in ${dtype}`, async (t) => {
      const expected = await inPage("peer", "pipelines", name, { device: "wasm", dtype });
      if (name !== "embed") t.diagnostic(JSON.stringify(expected));
      // A software GPU takes half a minute for a sentence.
      const gpus = THOROUGH ? ["webgpu"] : [];
      for (const device of ["wasm", ...gpus])
        await t.test(
          `in a page, on ${device}`,
          { skip: lacksF16 && device === "webgpu" && dtype === "fp16" },
          async () =>
            agree(
              await inPage("ours", "pipelines", name, { device, dtype }),
              expected,
              ALLOWED[dtype],
            ),
        );
      for (const device of ["cpu", ...gpus])
        await t.test(`in Node, on ${device}`, () =>
          agree(inNode(name, { device, dtype }), expected, ALLOWED[dtype]),
        );
    });
  }
}

test("a Transformers.js pipeline outlives its device", { skip }, async () => {
  const options = { device: "webgpu", dtype: "q4" };
  const [first, ...later] = await inPage("ours", "pipelines", "outliveLosses", options);
  assert.match(first, /^w1 w\d+ w\d+$/);
  assert.deepEqual(later, ["device_lost", first, first]);
});

test("a bundler's alias swaps the runtime too, and so does the global symbol", async () => {
  await bundle(project, "alias", ["pipelines"], { "onnxruntime-web": "tilewright/onnxruntime" });
  await bundle(project, "symbol", ["symbol"], toPeer);
  const dtype = "fp32";
  const expected = await inPage("peer", "pipelines", "embed", { device: "wasm", dtype });
  const session_options = { executionProviders: ["webgpu"] };
  for (const [runtime, program, options] of [
    ["alias", "pipelines", { device: "wasm", dtype }],
    ["symbol", "symbol", { device: "auto", dtype }],
    ...quickly([], [["symbol", "symbol", { device: "auto", dtype, session_options }]]),
  ])
    agree(await inPage(runtime, program, "embed", options), expected, ALLOWED[dtype]);
});

test("vad-web finds speech", async () => {
  const both = (name, options) =>
    Promise.all(["ours", "peer"].map((runtime) => inPage(runtime, "voice", name, options)));
  const [found, expected] = await both("findSpeech", {});
  assert.deepEqual([found, found.length], [expected, 1]);
  for (const model of ["v5", "v6"]) {
    const [chances, expected] = await both("listen", { model });
    assert.ok(Math.max(...expected) > 0.9);
    agree(chances, expected, 1e-3);
  }
});

test("background-removal cuts out a portrait", { skip }, async () => {
  for (const [model, allowed] of Object.entries({ isnet_quint8: 0.15, isnet_fp16: 0.02 })) {
    const expected = await inPage("peer", "cutout", "cutOut", { device: "cpu", model });
    assert.deepEqual([Math.min(...expected), Math.max(...expected) > 0.9], [0, true]);
    agree(await inPage("ours", "cutout", "cutOut", { device: "cpu", model }), expected, allowed);
  }
});

test("kokoro-js speaks as loudly", { skip }, async () => {
  const options = { device: "wasm" };
  const [length, loudness] = await inPage("peer", "speaker", "speak", options);
  const ours = await inPage("ours", "speaker", "speak", options);
  agree([ours[0], ours[1] / loudness], [length, 1], 0.06);
});
