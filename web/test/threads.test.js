// The CPU's threads, and the module on engines that lack shared memory or relaxed SIMD.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { FIXTURES, isolate, launch, open, serve, WEB } from "./harness.js";
import { multiplyOnThreads } from "./thread-program.js";

const folders = { dist: join(WEB, "dist"), test: join(WEB, "test") };
const [isolated, plain] = await Promise.all([serve(folders, undefined, isolate), serve(folders)]);
const browser = await launch();

async function inPage(url, threads, before = () => {}) {
  const page = await open(browser, url);
  const warnings = [];
  page.on("console", (message) => message.type() === "warning" && warnings.push(message.text()));
  await page.evaluate(before);
  const answer = await page.evaluate(async (threads) => {
    const { multiplyOnThreads } = await import("/test/thread-program.js");
    return multiplyOnThreads(await import("/dist/index.js"), threads);
  }, threads);
  return { ...answer, workers: page.workers().length, warnings };
}

test("an isolated page has the threads that it asks for", async () => {
  const wanted = { threads: 3, wrong: 0, isRelaxed: true, workers: 2, warnings: [] };
  assert.deepEqual(await inPage(isolated, 3), wanted);
});

test("any other page has one, and is told why if it asks for more", async () => {
  const wanted = { threads: 1, wrong: 0, isRelaxed: true, workers: 0 };
  assert.deepEqual(await inPage(plain), { ...wanted, warnings: [] });
  const warning =
    "tilewright: the CPU has one thread and not 3, since the page is not cross-origin isolated";
  assert.deepEqual(await inPage(plain, 3), { ...wanted, warnings: [warning] });
});

test("a page that allows no workers has one, and is told", async () => {
  const url = await serve(folders, "worker-src 'none'", isolate);
  const { threads, wrong, warnings } = await inPage(url, 2);
  assert.deepEqual([threads, wrong], [1, 0]);
  assert.match(warnings.join(), /one thread and not 2, since/);
});

test("without relaxed SIMD, the module that is compiled has none", async () => {
  const { threads, wrong, isRelaxed } = await inPage(isolated, 2, () => {
    const { compile } = WebAssembly;
    WebAssembly.validate = () => false;
    WebAssembly.compile = (bytes) => {
      if (/,253,(133|147),2,/.test(bytes.join())) throw new Error("it has a relaxed instruction");
      return compile(bytes);
    };
  });
  assert.deepEqual([threads, wrong, isRelaxed], [2, 0, false]);
});

test("WebGPU works with the shared memory of an isolated page, and starts no worker", async () => {
  const page = await open(browser, isolated);
  const negated = await page.evaluate(async () => {
    const tw = await import("/dist/index.js");
    const device = await tw.Device.open("webgpu");
    return tw.negative(tw.asarray([1, 2], { device })).array();
  });
  assert.deepEqual([negated, page.workers().length], [[-1, -2], 0]);
});

test("env.wasm.numThreads sets them", async () => {
  const page = await open(
    browser,
    await serve({ ...folders, fixtures: FIXTURES }, undefined, isolate),
  );
  await page.evaluate(async () => {
    const ort = await import("/dist/onnxruntime/index.js");
    ort.env.wasm.numThreads = 4;
    await ort.InferenceSession.create("/fixtures/manual.onnx");
  });
  assert.equal(page.workers().length, 3);
});

test("Node has them, and still ends by itself", () => {
  const url = (path) => pathToFileURL(join(WEB, path));
  const script = `import * as tw from "${url("dist/index.js")}"; ${multiplyOnThreads}
    console.log(JSON.stringify([await multiplyOnThreads(tw, 3), await multiplyOnThreads(tw, 2)]));`;
  const answers = execFileSync("node", ["--input-type=module", "-e", script], { timeout: 100_000 });
  const wanted = [3, 2].map((threads) => ({ threads, wrong: 0, isRelaxed: true }));
  assert.deepEqual(JSON.parse(answers), wanted);
});
