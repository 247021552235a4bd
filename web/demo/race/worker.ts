// Checks and times each library on each case, away from the page.

import { countOf, noise } from "../onnx.js";
import { timeCalls } from "../timing.js";
import { answer } from "../workers.js";
import { type Case, casesFor } from "./cases.js";
import { CONTESTANTS, type Entry } from "./contestants.js";

const SAMPLES = 64;

export interface Request {
  kind: "webgpu" | "cpu";
  shrink: number;
  names: (keyof typeof CONTESTANTS)[];
}

/** The seconds of one call, or why there are none. */
export type Event = { place: number; name: string; result: number | string };

async function checkAndTime(test: Case, inputs: Float32Array[], entry: Entry): Promise<number> {
  try {
    await entry.run();
    const actual = await entry.read();
    const places = Array.from({ length: SAMPLES }, () =>
      Math.floor(Math.random() * countOf(test.resultShape)),
    );
    const expected = places.map((place) => test.expected(inputs, place));
    const allowed = 1e-3 * Math.max(...expected.map(Math.abs));
    if (!places.every((place, i) => Math.abs(actual[place] - expected[i]) <= allowed))
      throw new Error("the result is wrong");
    return await timeCalls(entry.run, entry.wait);
  } finally {
    await entry.dispose();
  }
}

answer<Request, Event>(async ({ kind, shrink, names }, tell) => {
  for (const [place, test] of casesFor(shrink).entries()) {
    const inputs = test.shapes.map((shape) => noise(shape));
    for (const name of names) {
      const result = await CONTESTANTS[name](test, inputs, kind)
        .then((entry) => checkAndTime(test, inputs, entry))
        .catch((error: Error) => error?.message ?? String(error));
      tell({ place, name, result });
    }
  }
});
