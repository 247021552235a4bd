// The second tab: times the cases beside the peers.

import { type Case, casesFor } from "./cases.js";
import { CONTESTANTS, type Entry } from "./contestants.js";
import { countOf, noise } from "./onnx.js";
import { bar, byId, duration, element } from "./page.js";
import { timeCalls } from "./timing.js";

const SAMPLES = 64;

type Results = Map<string, number | Error>;

function card(test: Case, results: Results): HTMLElement {
  const names = Object.keys(CONTESTANTS);
  const [ours, ...peers] = names.map((name) => Number(results.get(name)));
  const longest = Math.max(...[ours, ...peers].filter(Number.isFinite));
  const lead = Math.min(...peers.filter(Number.isFinite)) / ours;
  const verdict =
    results.size < names.length || !Number.isFinite(lead)
      ? ""
      : `${Math.max(lead, 1 / lead).toFixed(1)}× ${lead >= 1 ? "ahead" : "behind"}`;
  const rows = names.flatMap((name, i) => {
    const result = results.get(name);
    return bar(
      [name],
      Number(result) / longest,
      i === 0 ? "var(--accent)" : "var(--peer)",
      typeof result === "number" ? duration(result) : result ? "failed" : "–",
    );
  });
  const faults = [...results].flatMap(([name, result]) =>
    result instanceof Error ? [element("p", "fault", `${name}: ${result.message}`)] : [],
  );
  return element(
    "article",
    "card",
    element(
      "div",
      "row spread",
      element("h2", "", test.title),
      element("span", lead >= 1 ? "verdict" : "verdict behind", verdict),
    ),
    element(
      "p",
      "note",
      `${test.shapes.map((shape) => shape.join("×")).join(" and ")}, ${test.technique}`,
    ),
    element("div", "bars", ...rows),
    ...faults,
  );
}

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

export function showCases(): Case[] {
  const cases = casesFor(Number(byId<HTMLSelectElement>("scale").value));
  byId("races").replaceChildren(...cases.map((test) => card(test, new Map())));
  return cases;
}

export async function race(): Promise<void> {
  for (const [place, test] of showCases().entries()) {
    const inputs = test.shapes.map((shape) => noise(shape));
    const results: Results = new Map();
    for (const [name, prepare] of Object.entries(CONTESTANTS)) {
      const timed = prepare(test, inputs).then((entry) => checkAndTime(test, inputs, entry));
      results.set(
        name,
        await timed.catch((error: unknown) =>
          error instanceof Error ? error : new Error(String(error)),
        ),
      );
      byId("races").children[place].replaceWith(card(test, results));
    }
  }
}
