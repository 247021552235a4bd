import { join } from "node:path";

/** A bundler's alias, for Transformers.js alone: the race needs the real onnxruntime-web. */
const swapRuntime = () => ({
  name: "swap-runtime",
  enforce: "pre",
  resolveId: (name, importer) =>
    name === "onnxruntime-web/webgpu" && importer?.includes("@huggingface/transformers")
      ? join(import.meta.dirname, "chat/runtime.ts")
      : undefined,
});

export default {
  base: "./",
  plugins: [swapRuntime()],
  worker: { format: "es", plugins: () => [swapRuntime()] },
  esbuild: { target: "es2022" },
  build: { target: "es2022", outDir: "../build/demo", emptyOutDir: true },
  optimizeDeps: {
    // onnxruntime-web looks for its WebAssembly beside its script.
    exclude: ["onnxruntime-web", "onnxruntime-common", "@huggingface/transformers"],
    include: ["@tensorflow/tfjs-core", "@tensorflow/tfjs-backend-webgpu"],
  },
};
