// Runs the checks and the case table in Chromium, with WebGPU and without.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { FIXTURES, GPU_IMAGES, launch, open, serve, THOROUGH, WEB } from "./harness.js";

const url = await serve({
  dist: join(WEB, "dist"),
  test: join(WEB, "test"),
  bench: join(WEB, "bench"),
  fixtures: FIXTURES,
  peer: join(WEB, "node_modules/onnxruntime-web/dist"),
  table: join(WEB, "build/web/native"),
});

// Chromium's software GPU takes a second for some kernels, so CI runs every nth of those cases.
const STRIDES = {
  webgpu: {
    permutations: 5,
    broadcasts: 3,
    functions: 3,
    transposes: 11,
    regions: 13,
    reductions: 13,
    normalisations: 3,
    matmuls: 19,
    convolutions: 9,
    pools: 3,
    attentions: 4,
    quantised_products: 4,
    gathers: 3,
    scatters: 5,
    scans: 3,
    sorts: 5,
  },
  cpu: { matmuls: 5 },
};

// "auto" must take the CPU where WebGPU is off.
for (const [name, kind] of [
  ["webgpu", "webgpu"],
  ["auto", "cpu"],
]) {
  test(`on ${kind}`, async (t) => {
    const browser = await launch(kind === "webgpu" ? { flags: GPU_IMAGES } : { webgpu: false });
    const page = await open(browser, url);
    const titles = await page.evaluate(async (name) => {
      const tw = await import("/dist/index.js");
      const sets = await Promise.all(
        ["", "model-", "session-", "image-", "worker-", "compile-"].map(
          (set) => import(`/test/${set}checks.js`),
        ),
      );
      globalThis.device = await tw.Device.open(name);
      // The first of these needs a heap that has not grown yet.
      globalThis.checks = Object.assign(
        {},
        ...sets.flatMap((set) => [name === "webgpu" ? set.onWebGpu : set.onCpu, set.everywhere]),
      );
      return {
        kinds: (await tw.devices()).map((device) => device.kind),
        taken: globalThis.device.kind,
        names: Object.keys(globalThis.checks),
        isolated: crossOriginIsolated,
      };
    }, name);
    assert.deepEqual([titles.kinds[0], titles.taken, titles.isolated], [kind, kind, false]);
    for (const title of titles.names)
      await t.test(title, () =>
        page.evaluate((title) => globalThis.checks[title](globalThis.device), title),
      );

    const table = await open(browser, url);
    const families = await table.evaluate(async (name) => {
      const tw = await import("/dist/index.js");
      tw.configure({ wasmUrl: "/table/table.wasm" });
      globalThis.device = await tw.Device.open(name);
      return (await import("/dist/runtime.js")).call("family_names");
    }, name);
    for (const [number, family] of families.entries()) {
      await t.test(`the table's ${family}`, async () => {
        const stride = THOROUGH ? 1 : (STRIDES[kind][family] ?? 1);
        const faults = await table.evaluate(
          async ([number, stride]) => {
            const { call, callWaiting } = await import("/dist/runtime.js");
            const faults = [];
            // A software GPU takes too long to compile every variant.
            for (
              let left = call(
                "start_family",
                number,
                globalThis.device.address,
                !globalThis.device.software,
                stride,
              );
              left > 0;
              --left
            )
              faults.push(await callWaiting("next_fault", []));
            return faults;
          },
          [number, stride],
        );
        assert.ok(faults.length > 0);
        assert.deepEqual(faults.filter(Boolean), []);
      });
    }
  });
}
