// The demo page, as a visitor uses it. SCREENSHOTS may name a folder for pictures of it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { createServer } from "vite";
import { HUB, makeModels } from "./clients/project.js";
import {
  emptyProject,
  FIXTURES,
  GPU_IMAGES,
  launch,
  serve,
  THOROUGH,
  unlessThorough,
  WEB,
} from "./harness.js";

const server = await (
  await createServer({
    root: join(WEB, "demo"),
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0 },
  })
).listen();
after(() => server.close());

// The fixtures stand in for the hub, with tiny models under the names of the page's defaults.
const downloads = [];
const hub = await serve({ hub: FIXTURES }, undefined, ({ url }, response) => {
  response.setHeader("access-control-allow-origin", "*");
  if (url.endsWith(".onnx")) downloads.push(url);
});
const CAMERA = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"];
// Drawing the page on a software GPU is slow.
const flags = THOROUGH ? [...CAMERA, ...GPU_IMAGES] : CAMERA;
const context = await (await launch({ flags })).newContext();
const strays = [];
context.on("request", (request) => {
  if (!/^(blob:)?http:\/\/127\.0\.0\.1:|^data:/.test(request.url())) strays.push(request.url());
});
context.on("weberror", (error) => strays.push(error.error().message));
context.setDefaultTimeout(300_000);
const skip = unlessThorough;
let page;

const idle = () => page.waitForSelector("body[data-busy=false]");
const text = (selector) => page.innerText(selector);
const focused = () =>
  page.evaluate(() => document.activeElement.id || document.activeElement.textContent);
const loseDevice = () => page.evaluate(() => (globalThis.used.destroy(), globalThis.used.lost));
const tab = (name) => page.getByRole("tab", { name }).click();

async function visit(prepare) {
  await page?.close();
  page = await context.newPage();
  await page.addInitScript(() => {
    const { createBuffer } = GPUDevice.prototype;
    GPUDevice.prototype.createBuffer = function (options) {
      return createBuffer.call((globalThis.used = this), options);
    };
  });
  if (prepare) await page.addInitScript(prepare);
  await page.goto(`${server.resolvedUrls.local[0]}?hub=${hub}hub/`);
  await idle();
}

/** Waits for the job that `action` begins. `outcome` is the job's last word. */
async function finish(job, action, outcome = "Done") {
  await page.$eval(`#${job}-job .status`, (status) => (status.textContent = ""));
  await action();
  await page.waitForSelector(`#${job}-job .status:text-matches("^(Done|Failed|Stopped)$")`);
  assert.equal(await text(`#${job}-job .status`), outcome, await text(`#${job}-job .error`));
}

async function useDevice(name) {
  await page.selectOption("#devices", name);
  await idle();
}

const give = (name, outcome) =>
  finish("model", () => page.setInputFiles("#files", join(FIXTURES, name)), outcome);
const again = (outcome) => finish("model", () => page.click("#again"), outcome);
const sizes = () => page.$$eval("#fields input", (fields) => fields.map(({ value }) => value));

async function look(name) {
  for (const [width, colorScheme] of [
    [1200, "light"],
    [360, "dark"],
  ]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    const clipped = await page.$$eval("html, .name, nav, .verdict", (parts) =>
      parts.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.className),
    );
    assert.deepEqual(clipped, [], `${name} fits ${width}`);
    const path = process.env.SCREENSHOTS && join(process.env.SCREENSHOTS, `${name}-${width}.png`);
    if (path) await page.screenshot({ path, fullPage: true });
  }
}

async function replies() {
  const words = await page.locator("#conversation li:last-child .words").allInnerTexts();
  for (const rate of await page.locator(".rate").allInnerTexts())
    assert.match(rate, /^[\d.]+ tokens a second$/);
  assert.deepEqual(words, [words[1], words[1]]);
  return words[0];
}

test("with no WebGPU, the page says so", async () => {
  await visit(() => delete Navigator.prototype.gpu);
  assert.equal(await text("#notice"), "Models run on the CPU: this browser has no WebGPU.");
  assert.deepEqual(await page.locator("#devices option").allInnerTexts(), ["CPU: WebAssembly"]);
});

test("with a software adapter, it says why the CPU is used", async () => {
  await visit();
  assert.match(await text("#notice"), /run on the CPU: .* emulated in software/);
});

test("one click has both runtimes give the same reply", async () => {
  await page.fill("#length", "8");
  await finish("chat", () => page.click("#send"));
  assert.match(await replies(), /^\s*w\d+( w\d+){7}$/);
  await look("chat");
});

test("one click cuts out a picture, and its model is downloaded once", async () => {
  downloads.length = 0;
  for (const device of THOROUGH ? ["cpu", "webgpu"] : ["cpu"]) {
    await useDevice(device);
    await tab("Vision");
    await finish("vision", () => page.click("#portrait"));
    assert.match(await text("#rate"), new RegExp(`to its result, on ${device}`, "i"));
    // The left half is yellow, and the right half lets the background through.
    await page.$eval("#found canvas", (canvas) => (canvas.style.background = "blue"));
    const shot = (await page.locator("#found canvas").screenshot()).toString("base64");
    const pixels = await page.evaluate(async (shot) => {
      const bitmap = await createImageBitmap(new Blob([Uint8Array.fromBase64(shot)]));
      const context = new OffscreenCanvas(4, 3).getContext("2d");
      context.drawImage(bitmap, 0, 0, 4, 3);
      return [0, 3].map((x) => [...context.getImageData(x, 1, 1, 1).data]);
    }, shot);
    assert.deepEqual(pixels, [
      [255, 200, 0, 255],
      [0, 0, 255, 255],
    ]);
  }
  assert.equal(downloads.length, 1);
  await look("vision");
});

test("the camera runs until it is stopped, and outlives a GPU", async () => {
  await page.click("#camera");
  await page.waitForSelector("#rate:not(:empty)");
  if ((await page.inputValue("#devices")) === "webgpu") {
    await loseDevice();
    await page.$eval("#rate", (rate) => rate.replaceChildren());
    await page.waitForSelector("#rate:not(:empty)");
  }
  const stream = await page.locator("video").evaluateHandle((video) => video.srcObject);
  await finish("vision", () => page.keyboard.press("Escape"), "Stopped");
  assert.equal(await stream.evaluate(({ active }) => active), false);
});

test(
  "a classifier from a folder names a picture, and a missing model is explained",
  { skip },
  async () => {
    await useDevice("cpu");
    await page.setInputFiles(
      "#vision-model [type=file]",
      join(FIXTURES, "test/colours/resolve/main"),
    );
    await finish("vision", () => page.click("#portrait"));
    // The softmax of the mean colours, normalised: 0, 2.84 and -5.
    assert.match(await text("#found"), /^green\s+94%\s+red\s+6%\s+blue\s+0%$/);
    await page.fill("#vision-model [type=text]", "test/absent");
    await finish("vision", () => page.click("#portrait"), "Failed");
    assert.match(await text("#vision-job .error"), /test\/absent.* 404/);
  },
);

test("the sample is timed by keyboard, and every kernel's time can be read", async () => {
  await page.getByRole("tab", { name: "Vision" }).focus();
  for (const key of ["ArrowRight", "Tab", "Tab", "Tab"]) await page.keyboard.press(key);
  await finish("model", () => page.keyboard.press("Enter"));
  assert.equal(await focused(), "sample");
  assert.match(await text("#figures"), /Latency, in a worker\s+[\d.]+ (µs|ms|s)/);
  assert.match(await text("#slowest"), /stage\d\/conv/);
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  const count = Number((await text("#figures")).match(/Kernels\s+(\d+)/)[1]);
  assert.equal((await text("#every")).match(/[\d.]+ (µs|ms|s)$/gm).length, count);
  await look("model");
});

test("a run that never ends leaves the page live, refuses a drop, and can be stopped", async () => {
  await page.setInputFiles("#files", join(FIXTURES, "endless.onnx"));
  await page.waitForSelector("#model-job :text('Compiling')");
  assert.ok(page.workers().some((worker) => worker.url().includes("worker/main.js")));
  assert.equal(await page.locator(":disabled").count(), 0);
  assert.ok(await page.isVisible("#model-job progress"));
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([], "late.onnx"));
    return transfer;
  });
  await page.dispatchEvent("#drop", "drop", { dataTransfer });
  await page.waitForSelector("#model-job :text('late.onnx was not opened')");
  await page.selectOption("#devices", "webgpu");
  assert.match(await text("#device-job"), /Not changed/);
  assert.equal(await page.inputValue("#devices"), "cpu");
  await finish("model", () => page.click("#model-job .stop"), "Stopped");
});

test("external data is asked for, and may come afterwards", async () => {
  const paths = ["split/model.onnx", "split/weights/w.bin"];
  await give(paths[0], "Failed");
  assert.match(await text("#model-job .error"), /"weights\/w.bin". Choose or drop that file too/);
  await give(paths[1]);
});

test("external data may come with its model, or in its folder", { skip }, async () => {
  const paths = ["split/model.onnx", "split/weights/w.bin"];
  await finish("model", () =>
    page.setInputFiles(
      "#files",
      paths.map((x) => join(FIXTURES, x)),
    ),
  );
  await finish("model", () => page.setInputFiles("#folder", join(FIXTURES, "split")));
});

test("an image model gets sizes that work, and sizes that fail leave no figures", async () => {
  await give("open_image.onnx");
  assert.deepEqual(await sizes(), ["1", "224", "224"]);
  const firstRun = async () => (await text("#figures")).match(/First run.*\s+(.*)/)[1];
  const first = await firstRun();
  await page.getByLabel("H", { exact: true }).fill("2");
  await again("Failed");
  assert.match(await text("#model-job .error"), /Conv/);
  assert.ok(await page.isHidden("#figures"));
  await page.getByLabel("H", { exact: true }).fill("9");
  await again();
  assert.deepEqual([await firstRun(), await text("#model-job .error")], [first, ""]);
});

test("an input of no declared rank has a field", async () => {
  await give("no_rank.onnx");
  await page.getByLabel("x shape").fill("5, 7");
  await again();
  assert.match(await text("#slowest"), /5×7|35/);
});

test("sizes outlast a change of device, and a lost device is replaced", async () => {
  await finish("model", () => page.selectOption("#devices", "webgpu"));
  assert.deepEqual(await sizes(), ["5, 7"]);
  assert.match(await text("#features"), /^subgroups$[^]*^no matrices$/m);
  await loseDevice();
  await again();
});

test("a model's names are text", async () => {
  const buffer = readFileSync(join(FIXTURES, "markup.onnx"));
  const file = { name: "<img>.onnx", mimeType: "application/octet-stream", buffer };
  await finish("model", () => page.setInputFiles("#files", file));
  for (const part of ["#title", "#signature", "#sizes", "#slowest"])
    assert.match(await text(part), /<img/);
  assert.equal(await page.locator("#model img").count(), 0);
  await look("names");
});

test("a bad file is explained", async () => {
  const file = { name: "page.onnx", mimeType: "text/html", buffer: Buffer.from("<!doctype html>") };
  await finish("model", () => page.setInputFiles("#files", file), "Failed");
  assert.match(await text("#model-job .error"), /but an HTML page/);
});

async function race(names) {
  await page.selectOption("#scale", "32");
  await finish("race", () => page.click("#race"));
  assert.deepEqual(await page.locator(".fault").allInnerTexts(), []);
  const verdicts = await page.locator("#races .verdict").allInnerTexts();
  const winners = verdicts.map((verdict) => verdict.match(/^(\S+) wins, /)[1]);
  const tally = names.map((name) => `${name} ${winners.filter((x) => x === name).length}`);
  assert.equal(winners.length, 8);
  assert.match(
    await text("#overall"),
    new RegExp(`: \\S+ wins, .* Cases won: ${tally.join(", ")}.$`),
  );
}

test("every library finishes the race, and the winners are named", { skip }, async () => {
  await tab("Race");
  await race(["Tilewright", "onnxruntime-web", "TensorFlow.js"]);
  await look("race");
});

test("the race uses the CPU if that is chosen, and is stopped by keyboard", async () => {
  await tab("Race");
  await useDevice("cpu");
  assert.match(await text("#track"), /runs on CPU: WebAssembly/);
  assert.doesNotMatch(await text("#races"), /subgroups/);
  await page.focus("#race");
  for (const key of ["Enter", "Tab"]) await page.keyboard.press(key);
  assert.deepEqual([await focused(), await text("#race-job .status")], ["Stop", "Case 1 of 8"]);
  await finish("race", () => page.keyboard.press("Enter"), "Stopped");
  assert.equal(await focused(), "race");
});

test("the race finishes with no WebGPU", { skip }, async () => {
  await visit(() => delete Navigator.prototype.gpu);
  await tab("Race");
  await race(["Tilewright", "onnxruntime-web"]);
});

test("a chat goes on over WebGPU", { skip }, async () => {
  await visit();
  await useDevice("webgpu");
  await page.fill("#length", "4");
  for (const message of ["w1 w2", "w3"]) {
    await page.fill("#message", message);
    await finish("chat", () => page.keyboard.press("Enter"));
    assert.match(await replies(), /^\s*w\d+( w\d+){3}$/);
  }
});

test("SmolLM2 answers from a folder", { skip }, async () => {
  makeModels("smollm2");
  await visit();
  // A browser leaves links out of a folder.
  const folder = emptyProject();
  execFileSync("cp", ["-rL", `${join(HUB, "smollm2")}/.`, folder]);
  await page.setInputFiles("#chat-model [type=file]", folder);
  await page.fill("#length", "8");
  await page.fill("#message", "What is the capital of France?");
  await finish("chat", () => page.click("#send"));
  assert.match(await replies(), /Paris/);
  await look("smollm2");
});

test("nothing was asked of another host, and nothing was thrown", () =>
  assert.deepEqual(strays, []));
