// A user's project, in which npm's `overrides` has put us in ONNX Runtime's place.

import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "vite";
import { emptyProject, npm, pack, WEB } from "../harness.js";

export const HUB = join(WEB, "build/hub");
export const PEER = join(WEB, "node_modules/onnxruntime-web");

export function makeModels(...names) {
  execFileSync("python", [join(import.meta.dirname, "hub.py"), ...names], { stdio: "pipe" });
}

export function installSwapped(dependencies) {
  const folder = emptyProject();
  const [ours, swap] = [WEB, join(WEB, "swap")].map((source) => `file:${pack(source, folder)}`);
  const settings = {
    type: "module",
    dependencies: { ...dependencies, tilewright: ours },
    overrides: { "onnxruntime-web": swap, "onnxruntime-node": swap },
  };
  writeFileSync(join(folder, "package.json"), JSON.stringify(settings));
  npm(folder, "install");
  cpSync(import.meta.dirname, join(folder, "programs"), { recursive: true });
  return folder;
}

/** Each program becomes `bundles/NAME/PROGRAM.js`. */
export function bundle(root, name, programs, alias = {}) {
  const input = programs.map((program) => join(root, `programs/${program}.js`));
  const output = { entryFileNames: "[name].js" };
  const rollupOptions = { input, output, preserveEntrySignatures: "strict" };
  return build({
    ...{ root, configFile: false, logLevel: "error", base: "./", resolve: { alias } },
    build: { outDir: `bundles/${name}`, minify: false, rollupOptions },
  });
}

/**
 * The assets of background-removal 1.7 are on its makers' site alone. This lists the same networks,
 * from their last release on npm, and onnxruntime-web's files as it expects them.
 */
export function listImglyAssets(root) {
  const data = "/modules/@imgly/background-removal-data/dist/";
  const old = JSON.parse(
    readFileSync(join(root, data.replace("modules", "node_modules"), "resources.json")),
  );
  const network = (name) => ({
    ...old[`/models/${name}`],
    chunks: old[`/models/${name}`].chunks.map((chunk) => ({ ...chunk, name: data + chunk.hash })),
  });
  const assets = {
    "/models/isnet_quint8": network("small"),
    "/models/isnet_fp16": network("medium"),
  };
  for (const file of readdirSync(join(PEER, "dist")).filter((x) => x.startsWith("ort-wasm"))) {
    const size = readFileSync(join(PEER, "dist", file)).length;
    const mime = file.endsWith("wasm") ? "application/wasm" : "text/javascript";
    const chunks = [{ name: `/peer/${file}`, offsets: [0, size] }];
    assets[`/onnxruntime-web/${file}`] = { size, mime, chunks };
  }
  mkdirSync(join(root, "imgly"));
  writeFileSync(join(root, "imgly/resources.json"), JSON.stringify(assets));
}
