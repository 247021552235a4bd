// onnxruntime-web's public surface, so that a program or a package moves by changing one name.

import * as everything from "./surface.js";

export * from "./surface.js";
export default { ...everything };
