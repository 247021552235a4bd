// Dawn validates the shaders that the native tests have written, with only the features that each names.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { create } from "webgpu";
import { WEB } from "./harness.js";

const FEATURES = {
  subgroups: "subgroups",
  f16: "shader-f16",
  chromium_experimental_subgroup_matrix: "chromium-experimental-subgroup-matrix",
};
const gpu = create(["backend=null", "enable-dawn-features=allow_unsafe_apis"]);
const devices = new Map();
after(() => devices.forEach((device) => device.destroy()));

async function faultOf(code) {
  const requiredFeatures = [...code.matchAll(/^enable (\w+);/gm)].map(
    (match) => FEATURES[match[1]],
  );
  const key = requiredFeatures.join();
  if (!devices.has(key))
    devices.set(key, await (await gpu.requestAdapter()).requestDevice({ requiredFeatures }));
  const device = devices.get(key);
  device.pushErrorScope("validation");
  device.createShaderModule({ code });
  return (await device.popErrorScope())?.message;
}

test("a bad shader is caught", async () => {
  assert.match(await faultOf("fn f() -> f32 { return subgroupAdd(1.0); }"), /subgroups/);
});

for (const source of ["table", "conformance"]) {
  test(`the shaders of the ${source} tests are valid`, async (t) => {
    const shaders = readFileSync(join(WEB, `../build/shaders/${source}.wgsl`), "utf8")
      .split("\f")
      .filter(Boolean);
    t.diagnostic(`${shaders.length} shaders`);
    assert.ok(shaders.length > 500);
    for (const code of shaders) assert.equal(await faultOf(code), undefined);
  });
}
