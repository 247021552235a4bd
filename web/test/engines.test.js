// The checks, the case table and real models in Firefox and in Deno. These are thorough tests.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { install, runDeno, start } from "./engines/launch.js";
import { FIXTURES, FOLDERS, install as installPackage, unlessThorough, WEB } from "./harness.js";
import { multiplyOnThreads } from "./thread-program.js";

const TRIALS = [
  ...["minilm", "minilm_quantized", "minilm_fp16", "minilm_q4f16"],
  ...["resnet18", "whisper", "smollm2", "piper"],
];
const SUITE = "/test/suite.js";
const PROGRAMS = "/test/engines/programs.js";
const folders = { ...FOLDERS, recorded: join(WEB, "build/recorded") };

// Deno has no images or canvases.
const SETS = {
  firefox: ["", "model-", "session-", "image-", "worker-", "compile-", "loss-"],
  deno: ["", "model-", "session-", "worker-", "compile-", "loss-"],
};
// The checks that an engine cannot run, by words of their titles, and why.
const BEYOND = {
  firefox: {
    "crash of the GPU process": "it has none",
    "lost during the reload": "it crashes on mapAsync in the task that has destroyed the device",
    "disposed or forgotten": "a page cannot ask for a collection",
    "where WGSL has no subgroup_id": "it has no subgroups",
  },
  deno: {
    "crash of the GPU process": "it has none",
    "images become tensors": "it has no 2D canvas",
    "env.wasm.proxy": "that is for pages",
    "not to a software GPU": "its software GPU is known by name, and cannot pass for hardware",
  },
};

/** It is skipped if the engine has no such device. */
function testOn(engine, kind, title, body) {
  test(`${engine} on ${kind}: ${title}`, async (t) => {
    const call = await start(t, engine, folders);
    if (!(await call(SUITE, "kinds")).includes(kind)) return t.skip("it finds no adapter");
    await body(t, call);
  });
}

/** With threads, files on disk and workers, and no page's address. */
function runInstalled() {
  const program = `import * as tw from "tilewright"; ${multiplyOnThreads}
    const answers = [(await multiplyOnThreads(tw, 3)).threads];
    for (const { id } of await tw.devices())
      for (const worker of [false, true]) {
        using model = await tw.Model.load(Deno.args[0], { device: id, worker });
        const { scores } = await model.run({ image: { data: Float32Array.of(2, 4), shape: [1, 1, 1, 2] } });
        answers.push(...(await scores.data()));
      }
    console.log(JSON.stringify(answers));`;
  const path = join(installPackage(), "program.js");
  writeFileSync(path, program);
  const [threads, ...means] = JSON.parse(runDeno(path, join(FIXTURES, "manual.onnx")));
  assert.deepEqual([threads, [...new Set(means)]], [3, [3]]);
}

for (const engine of ["firefox", "deno"]) {
  const skip = unlessThorough || (!install() && "it needs micromamba, mamba or conda");
  describe(`in ${engine}`, { skip }, () => {
    test(`${engine} takes no software GPU by itself, and has threads`, async (t) => {
      const call = await start(t, engine, folders, { isIsolated: true });
      const survey = await call(PROGRAMS, "survey");
      t.diagnostic(JSON.stringify(survey));
      const isHardware = ({ name, software }) => !software && !name.includes("llvmpipe");
      assert.equal(survey.automatic, survey.all.find(isHardware).kind);
      const { threads, wrong } = await call(PROGRAMS, "onThreads", 3);
      assert.deepEqual([threads, wrong], [3, 0]);
      for (const { id } of survey.all)
        assert.deepEqual(await call(PROGRAMS, "negateOn", id), [-1, -2]);
    });

    if (engine === "firefox")
      testOn(engine, "webgpu", "no read waits for its timer of 100 ms", async (_, call) => {
        assert.equal(await call(PROGRAMS, "readsLeftToTheTimer", 10), 0);
      });

    if (engine === "deno")
      test("deno takes the package from npm, and ends by itself", runInstalled);

    for (const kind of ["cpu", "webgpu"]) {
      testOn(engine, kind, "the checks", async (t, call) => {
        for (const title of (await call(SUITE, "openChecks", kind, SETS[engine])).titles) {
          const skip = Object.entries(BEYOND[engine]).find(([words]) => title.includes(words))?.[1];
          await t.test(title, { skip }, () => call(SUITE, "check", title));
        }
      });

      testOn(engine, kind, "the case table", async (t, call) => {
        for (const [number, family] of (await call(SUITE, "openTable", kind)).entries())
          await t.test(family, async (t) => {
            const faults = await call(SUITE, "faultsOf", number, 1);
            t.diagnostic(`${faults.length} trials`);
            assert.deepEqual([faults.length > 0, faults.filter(Boolean)], [true, []]);
          });
      });

      testOn(engine, kind, "real models", async (t, call) => {
        execFileSync("python", [join(import.meta.dirname, "engines/record.py"), ...TRIALS]);
        for (const trial of TRIALS)
          await t.test(trial, () => call(PROGRAMS, "replayTrial", trial, kind));
      });
    }
  });
}
