// Chromium, a server for its pages, and the package as a user would install it.

import { execFileSync, spawnSync } from "node:child_process";
import { createReadStream, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

export const WEB = join(import.meta.dirname, "..");
export const FIXTURES = join(WEB, "build/fixtures");
export const THOROUGH = Boolean(process.env.TILEWRIGHT_THOROUGH);
/** A test's `skip`. */
export const unlessThorough = !THOROUGH && "it is one of the thorough tests";

/** What suite.js needs served. */
export const FOLDERS = {
  dist: join(WEB, "dist"),
  test: join(WEB, "test"),
  bench: join(WEB, "bench"),
  fixtures: FIXTURES,
  peer: join(WEB, "node_modules/onnxruntime-web/dist"),
  table: join(WEB, "build/web/native"),
};

const TYPES = {
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
  ".html": "text/html",
};
const QUIET = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
/** With these, a headless Chromium can pass a video to WebGPU, and WebGPU's work to a canvas. */
export const GPU_IMAGES = [
  "--enable-features=Vulkan",
  "--use-vulkan=swiftshader",
  "--use-angle=swiftshader",
];

export async function launch({ webgpu = true, flags = [] } = {}) {
  const executablePath = spawnSync("which", ["chromium"], { encoding: "utf8" }).stdout.trim();
  if (!executablePath) {
    await test("in Chromium", { skip: "this machine has no chromium" });
    process.exit(process.env.TILEWRIGHT_REQUIRE === "webgpu" ? 1 : 0);
  }
  const browser = await chromium.launch({
    executablePath,
    args: [
      ...QUIET,
      "--js-flags=--expose-gc",
      webgpu ? "--enable-unsafe-webgpu" : "--disable-features=WebGPU,WebGPUService",
      ...flags,
    ],
  });
  after(() => browser.close());
  return browser;
}

/** Serves folders by the first part of the path. Pages are not isolated. `intercept` sees each request first, and is true if it has answered. */
export async function serve(folders, policy = "script-src 'self' 'wasm-unsafe-eval'", intercept) {
  const server = createServer((request, response) => {
    response.setHeader("content-security-policy", policy);
    if (intercept?.(request, response)) return;
    const [, first, ...rest] = new URL(request.url, "http://localhost").pathname.split("/");
    if (first === "") return response.setHeader("content-type", "text/html").end("<!doctype html>");
    const path = join(folders[first] ?? "missing", ...rest.map(decodeURIComponent));
    const size = statSync(path, { throwIfNoEntry: false })?.size;
    if (size === undefined) return response.writeHead(404).end();
    response.writeHead(200, {
      "content-type": TYPES[extname(path)] ?? "application/octet-stream",
      "content-length": size,
    });
    createReadStream(path).pipe(response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

export const ISOLATING = {
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-embedder-policy": "require-corp",
};

/** An `intercept` that makes pages cross-origin isolated. */
export function isolate(_, response) {
  for (const header of Object.entries(ISOLATING)) response.setHeader(...header);
}

export async function open(browser, url, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(300_000);
  await page.goto(url);
  return page;
}

export function npm(cwd, ...words) {
  const flags = ["--silent", "--no-audit", "--no-fund", "--prefer-offline"];
  return execFileSync("npm", [...words, ...flags], { cwd, encoding: "utf8" }).trim();
}

/** Outside the checkout. */
export function emptyProject() {
  const folder = mkdtempSync(join(tmpdir(), "tilewright-"));
  after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  return folder;
}

/** The path of a tarball of what has been built. */
export function pack(source, folder) {
  const flags = source === WEB ? ["--ignore-scripts"] : [];
  return join(folder, npm(source, "pack", ...flags, "--pack-destination", folder));
}

/** A new project with the tarball installed. */
export function install(...packages) {
  const folder = emptyProject();
  npm(folder, "install", pack(WEB, folder), ...packages);
  return folder;
}
