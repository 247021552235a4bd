export default {
  esbuild: { target: "es2022" },
  // onnxruntime-web looks for its WebAssembly beside its script.
  optimizeDeps: {
    exclude: ["onnxruntime-web"],
    include: ["@tensorflow/tfjs-core", "@tensorflow/tfjs-backend-webgpu"],
  },
};
