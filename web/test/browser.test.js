// Runs the checks and the case table in Chromium, with WebGPU and without.

import assert from "node:assert/strict";
import { test } from "node:test";
import { FOLDERS, GPU_IMAGES, launch, open, serve, THOROUGH, unlessThorough } from "./harness.js";

const url = await serve(FOLDERS);

/** Gives what calls the functions of suite.js in a new page. */
async function suiteIn(browser) {
  const page = await open(browser, url);
  assert.equal(await page.evaluate(() => crossOriginIsolated), false);
  return (...words) =>
    page.evaluate(
      async ([name, ...rest]) => (await import("/test/suite.js"))[name](...rest),
      words,
    );
}

// Chromium's software GPU takes a second for some kernels, so CI runs every nth of those cases.
const STRIDES = {
  webgpu: {
    permutations: 5,
    broadcasts: 3,
    functions: 3,
    transposes: 17,
    regions: 13,
    reductions: 19,
    normalisations: 3,
    matmuls: 19,
    convolutions: 17,
    pools: 3,
    attentions: 11,
    quantised_products: 13,
    gathers: 3,
    scatters: 5,
    scans: 3,
    sorts: 5,
  },
  cpu: { matmuls: 5 },
};

const SLOW_ON_A_SOFTWARE_GPU = /^(the node tests|MiniLM|a prepared model)/;

// "auto" must take the CPU where WebGPU is off.
for (const [name, kind] of [
  ["webgpu", "webgpu"],
  ["auto", "cpu"],
]) {
  test(`on ${kind}`, async (t) => {
    const browser = await launch(kind === "webgpu" ? { flags: GPU_IMAGES } : { webgpu: false });
    const call = await suiteIn(browser);
    const sets = ["", "model-", "session-", "image-", "worker-", "compile-"];
    const { taken, titles } = await call("openChecks", name, sets);
    assert.deepEqual([(await call("kinds"))[0], taken], [kind, kind]);
    for (const title of titles) {
      const skip = kind === "webgpu" && SLOW_ON_A_SOFTWARE_GPU.test(title) && unlessThorough;
      await t.test(title, { skip }, () => call("check", title));
    }

    const table = await suiteIn(browser);
    for (const [number, family] of (await table("openTable", name)).entries()) {
      await t.test(`the table's ${family}`, async () => {
        const faults = await table("faultsOf", number, THOROUGH ? 1 : (STRIDES[kind][family] ?? 1));
        assert.ok(faults.length > 0);
        assert.deepEqual(faults.filter(Boolean), []);
      });
    }
  });
}
