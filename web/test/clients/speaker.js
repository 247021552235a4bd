// A program on kokoro-js, with the Transformers.js that it brings.

import { env, KokoroTTS } from "kokoro-js";

/** The number of samples, and their root mean square. */
export async function speak({ device, wasmPaths }) {
  env.wasmPaths = wasmPaths;
  const speaker = await KokoroTTS.from_pretrained("test/kokoro", { device, dtype: "fp32" });
  const { audio } = await speaker.generate("Hello there.", { voice: "af_heart" });
  return [audio.length, Math.hypot(...audio) / Math.sqrt(audio.length)];
}
