// Programs on vad-web.

import { MicVAD, NonRealTimeVAD } from "@ricky0123/vad-web";

const ASSETS = "/modules/@ricky0123/vad-web/dist/";

export async function findSpeech({ wasmPaths }, { clip }) {
  const detector = await NonRealTimeVAD.new({
    modelURL: `${ASSETS}silero_vad_legacy.onnx`,
    ortConfig: (ort) => (ort.env.wasm.wasmPaths = wasmPaths),
  });
  const found = [];
  for await (const { start, end } of detector.run(Float32Array.from(clip), 16000))
    found.push([start, end]);
  return found;
}

/** The chance of speech in each frame, as if it came from a microphone. */
export async function listen({ model, wasmPaths }, { clip }) {
  const chances = [];
  const detector = await MicVAD.new({
    model,
    baseAssetPath: ASSETS,
    onnxWASMBasePath: wasmPaths,
    getStream: async () => new AudioContext().createMediaStreamDestination().stream,
    startOnLoad: false,
    onFrameProcessed: ({ isSpeech }) => chances.push(isSpeech),
  });
  detector.frameProcessor.resume();
  for (let end = 512; end <= clip.length; end += 512)
    await detector.processFrame(Float32Array.from(clip.slice(end - 512, end)));
  return chances;
}
