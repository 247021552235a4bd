// The demo page. SCREENSHOTS may name a folder for pictures of it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { createServer } from "vite";
import { FIXTURES, launch, open, WEB } from "./harness.js";

const server = await (
  await createServer({
    root: join(WEB, "demo"),
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0 },
  })
).listen();
after(() => server.close());
const page = await open(await launch(), server.resolvedUrls.local[0]);
const idle = () => page.waitForSelector("body[aria-busy=false]");
await idle();

async function look(name) {
  for (const [width, colorScheme] of [
    [1200, "light"],
    [380, "dark"],
  ]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    assert.ok(
      await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      `${name} fits ${width}`,
    );
    if (process.env.SCREENSHOTS)
      await page.screenshot({
        path: join(process.env.SCREENSHOTS, `${name}-${width}.png`),
        fullPage: true,
      });
  }
}

async function give(name, buffer) {
  await page.setInputFiles("#files", { name, mimeType: "application/octet-stream", buffer });
  await idle();
}

test("the sample is timed", async () => {
  await page.click("#sample");
  await idle();
  assert.equal(await page.innerText("#status"), "Done");
  assert.match(await page.innerText("#figures"), /Latency, with read-back\s+[\d.]+ (µs|ms|s)/);
  assert.match(await page.innerText("#slowest"), /stage\d\/conv/);
  await look("model");
});

test("a model is timed on WebGPU, and its names are text", async () => {
  await give("<img>.onnx", readFileSync(join(FIXTURES, "markup.onnx")));
  await page.selectOption("#devices", "webgpu");
  await idle();
  assert.match(await page.innerText("#features"), /subgroups/);
  assert.equal(await page.innerText("#status"), "Done");
  for (const part of ["#title", "#signature", "#sizes", "#slowest"])
    assert.match(await page.innerText(part), /<img/);
  assert.equal(await page.locator("img").count(), 0);
  await look("names");
});

test("a bad file is explained", async () => {
  await give("page.onnx", Buffer.from("<!doctype html>"));
  assert.match(await page.innerText("#error"), /but an HTML page/);
});

test("every library finishes the race", async () => {
  await page.click("text=Kernel race");
  await page.click("#race");
  await idle();
  await look("race");
  assert.deepEqual(await page.locator(".fault").allInnerTexts(), []);
  assert.equal(await page.locator(".verdict", { hasText: "×" }).count(), 8);
});
