// The tarball as a user meets it: in a plain page, a worker, Vite and Node.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { build, createServer } from "vite";
import {
  FIXTURES,
  isolate,
  ISOLATING,
  install,
  launch,
  npm,
  open,
  serve,
  unlessThorough,
  WEB,
} from "./harness.js";
import { multiplyOnThreads } from "./thread-program.js";

const project = install();
const installed = join(project, "node_modules/tilewright");
const browser = await launch();
const write = (name, text) => writeFileSync(join(project, name), text);
symlinkSync(join(WEB, "node_modules/webgpu"), join(project, "node_modules/webgpu"));

const program = (source) => `import * as tw from "${source}";
  export const answer = tw.Device.open("webgpu").then((device) => tw.transpose(tw.asarray([[1, 2], [3, 4]], { device })).array());
  answer.catch(String).then((value) => globalThis.document ? (document.title = JSON.stringify(value)) : globalThis.postMessage?.(value));`;
// The mean of each channel, by a model in a worker.
const proxied = (source) => `import * as tw from "${source}";
  tw.Model.load(new URL("./model.onnx", import.meta.url), { worker: true })
    .then((model) => model.run({ image: tw.asarray([[[[0, 2]], [[3, 3]]], [[[1, 3]], [[4, 4]]]]) }))
    .then(({ scores }) => scores.array())
    .catch(String).then((value) => (document.title = JSON.stringify(value)));`;
copyFileSync(join(FIXTURES, "manual.onnx"), join(project, "model.onnx"));
const ANSWER = [
  [1, 3],
  [2, 4],
];

async function answerAt(url) {
  const page = await open(browser, url);
  await page.waitForFunction(() => document.title);
  return JSON.parse(await page.title());
}

test("the download is small", (t) => {
  const files = readdirSync(join(installed, "dist"), { recursive: true }).filter((name) =>
    /\.(js|wasm)$/.test(name),
  );
  const gzipped = files.reduce(
    (sum, name) => sum + gzipSync(readFileSync(join(installed, "dist", name))).length,
    0,
  );
  const wasm = readFileSync(join(installed, "dist/tilewright.wasm")).length;
  t.diagnostic(`${wasm} bytes of WebAssembly, and ${gzipped} in all when gzipped`);
  assert.ok(wasm <= 1_800_000 && gzipped <= 700_000);
});

test("it works in a plain page and in a worker", async () => {
  write("plain.js", program("./node_modules/tilewright/dist/index.js"));
  write("plain.html", '<script type="module" src="plain.js"></script>');
  write(
    "start.js",
    'new Worker("plain.js", { type: "module" }).onmessage = ({ data }) => (document.title = JSON.stringify(data));',
  );
  write("worker.html", '<script src="start.js"></script>');
  const url = await serve({ project });
  for (const page of ["plain", "worker"])
    assert.deepEqual(await answerAt(`${url}project/${page}.html`), ANSWER);
});

test("it works under Vite with no configuration, served and built", async () => {
  write("main.js", program("tilewright"));
  write("index.html", '<script type="module" src="./main.js"></script>');
  write("proxied.js", proxied("tilewright"));
  write("proxied.html", '<script type="module" src="./proxied.js"></script>');
  const pages = ["index.html", "proxied.html"];
  const settings = { root: project, configFile: false, logLevel: "error", base: "./" };
  const server = await (
    await createServer({ ...settings, server: { host: "127.0.0.1", port: 0 } })
  ).listen();
  after(() => server.close());
  const input = pages.map((page) => join(project, page));
  await build({ ...settings, build: { rollupOptions: { input } } });
  const built = `${await serve({ built: join(project, "dist") })}built/`;
  for (const folder of [server.resolvedUrls.local[0], built])
    for (const page of pages) assert.deepEqual(await answerAt(folder + page), ANSWER);
});

/** A program in a new folder of the project, which multiplies in a worker and then in its page. */
function writeThreaded(folder) {
  const root = join(folder, "threads");
  mkdirSync(root);
  const work = `import * as tw from "tilewright"; ${multiplyOnThreads}`;
  writeFileSync(
    join(root, "inner.js"),
    `${work} multiplyOnThreads(tw, 2).then((answer) => postMessage(answer));`,
  );
  writeFileSync(
    join(root, "main.js"),
    `${work} new Worker(new URL("./inner.js", import.meta.url), { type: "module" }).onmessage =
      async ({ data }) => (document.title = JSON.stringify([data, await multiplyOnThreads(tw, 3)]));`,
  );
  return root;
}
const THREADED = [2, 3].map((threads) => ({ threads, wrong: 0, isRelaxed: true }));

test("the CPU's threads start under webpack too", { skip: unlessThorough }, async () => {
  const folder = install("webpack@5.114.4", "webpack-cli@6.0.1");
  const words = ["--mode", "production", "--entry", join(writeThreaded(folder), "main.js")];
  execFileSync("node", ["node_modules/webpack/bin/webpack.js", ...words], { cwd: folder });
  writeFileSync(join(folder, "dist/index.html"), '<script src="main.js"></script>');
  const url = await serve({ built: join(folder, "dist") }, undefined, isolate);
  assert.deepEqual(await answerAt(`${url}built/index.html`), THREADED);
});

test("the CPU's threads start under Vite, in a page and in a worker", async () => {
  const root = writeThreaded(project);
  write("threads/index.html", '<script type="module" src="./main.js"></script>');
  const settings = { root, configFile: false, logLevel: "error", base: "./" };
  const options = { host: "127.0.0.1", port: 0, headers: ISOLATING };
  const server = await (await createServer({ ...settings, server: options })).listen();
  after(() => server.close());
  assert.deepEqual(await answerAt(server.resolvedUrls.local[0]), THREADED);
  await build(settings);
  const url = await serve({ built: join(root, "dist") }, undefined, isolate);
  assert.deepEqual(await answerAt(`${url}built/index.html`), THREADED);
});

test("it works in Node, on Dawn", () => {
  write(
    "dawn.js",
    'import { configure } from "tilewright"; import { create } from "webgpu"; configure({ gpu: create([]) });',
  );
  write(
    "node.js",
    `import "./dawn.js"; ${program("tilewright")} console.log(JSON.stringify(await answer)); process.exit(0);`,
  );
  assert.deepEqual(JSON.parse(execFileSync("node", ["node.js"], { cwd: project })), ANSWER);
});

const examples = ["../README.md", "../docs/javascript.md", "../docs/moving.md"].flatMap((page) =>
  [...readFileSync(join(WEB, page), "utf8").matchAll(/```js\n(import.*?)```/gs)].map(
    (match) => match[1],
  ),
);

test("the manual's examples run in Node, and their types check", () => {
  assert.ok(examples.length >= 3);
  const names = examples.map((example, i) => {
    write(`example${i}.js`, `${example}\nprocess.exit(0);`);
    write(`example${i}.ts`, example);
    execFileSync("node", [`example${i}.js`], { cwd: project });
    return `example${i}.ts`;
  });
  execFileSync(
    join(WEB, "node_modules/.bin/tsc"),
    ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", ...names],
    { cwd: project, stdio: "inherit" },
  );
});

test(
  "a program typed for onnxruntime-web checks on us, under old and current TypeScript",
  { skip: unlessThorough },
  () => {
    npm(project, "install", "typescript@7.1.2");
    const source = readFileSync(join(import.meta.dirname, "typed-program.ts"), "utf8");
    write("typed.ts", source.replaceAll('"onnxruntime-web', '"tilewright/onnxruntime'));
    write("own.ts", 'import * as tw from "tilewright"; export const device = tw.Device.open();');
    for (const folder of [WEB, project]) {
      for (const resolution of [["nodenext"], ["esnext", "--moduleResolution", "bundler"]]) {
        const options = ["--noEmit", "--strict", "--target", "es2022", "--module", ...resolution];
        const tsc = join(folder, "node_modules/.bin/tsc");
        execFileSync(tsc, [...options, "typed.ts", "own.ts"], { cwd: project, stdio: "inherit" });
      }
    }
    // The program is right for the real one too.
    const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
    execFileSync("npx", ["tsc", ...options, "test/typed-program.ts"], {
      cwd: WEB,
      stdio: "inherit",
    });
  },
);
