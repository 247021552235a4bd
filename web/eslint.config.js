import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: [".toolchain", "build", "dist", "src/generated.ts"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  // onnxruntime-web keeps its types in namespaces.
  { rules: { "@typescript-eslint/no-namespace": ["error", { allowDeclarations: true }] } },
  { files: ["**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
