// The race of single kernels, on the chosen device.

import type * as tw from "tilewright";
import { titleOf } from "../devices.js";
import { Job, type Work } from "../jobs.js";
import { bar, byId, duration, element } from "../page.js";
import { ask } from "../workers.js";
import { type Case, casesFor } from "./cases.js";
import { overall, ranking, type Results, verdict } from "./verdicts.js";
import type { Event, Request } from "./worker.js";

const OURS = "Tilewright";

const job = new Job("race-job", "the race");
const scale = byId<HTMLSelectElement>("scale");
let device: tw.DeviceInfo;
let request: Request;

function card(test: Case, results: Results): HTMLElement {
  const ranked = ranking(results);
  const rows = request.names.flatMap((name) => {
    const result = results.get(name);
    const isTime = typeof result === "number";
    return bar(
      [name],
      isTime ? result / ranked.at(-1)![1] : 0,
      name === OURS ? "var(--accent)" : "var(--peer)",
      isTime ? duration(result) : result === undefined ? "–" : "failed",
    );
  });
  const faults = [...results].flatMap(([name, result]) =>
    typeof result === "string" ? [element("p", "fault", `${name}: ${result}`)] : [],
  );
  const shapes = test.shapes.map((shape) => shape.join("×")).join(" and ");
  return element(
    "article",
    "card",
    element("h2", "", test.title),
    element(
      "p",
      "note",
      device.kind === "cpu" ? shapes : `${shapes}, ${test.technique(device.features)}`,
    ),
    element("div", "bars", ...rows),
    element(
      "p",
      ranked[0]?.[0] === OURS ? "verdict" : "verdict behind",
      results.size === request.names.length ? verdict(results) : "",
    ),
    ...faults,
  );
}

function showCases(): Case[] {
  const names: Request["names"] = [OURS, "onnxruntime-web", "TensorFlow.js"];
  const { kind } = device;
  request = {
    kind,
    shrink: Number(scale.value),
    names: kind === "cpu" ? names.slice(0, 2) : names,
  };
  const cases = casesFor(request.shrink);
  byId("races").replaceChildren(...cases.map((test) => card(test, new Map())));
  byId("overall").textContent = "";
  return cases;
}

async function race({ signal, report }: Work): Promise<void> {
  const cases = showCases();
  const all = cases.map((): Results => new Map());
  const count = request.names.length;
  let done = 0;
  const showProgress = () => {
    const place = Math.min(Math.floor(done / count), cases.length - 1);
    report(
      `Case ${place + 1} of ${cases.length}`,
      done / (count * cases.length),
      request.names[done % count],
    );
  };
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  showProgress();
  await ask(worker, request, signal, ({ place, name, result }: Event) => {
    byId("races").children[place].replaceWith(card(cases[place], all[place].set(name, result)));
    ++done;
    showProgress();
  });
  worker.terminate();
  byId("overall").textContent = overall(all);
}

export function raceOn(chosen: tw.DeviceInfo): void {
  device = chosen;
  scale.value = device.software ? "32" : device.kind === "cpu" ? "4" : "1";
  byId("track").textContent =
    device.kind === "cpu"
      ? `It runs on ${titleOf(device)}. There onnxruntime-web must copy the data in and out, and TensorFlow.js sits out.`
      : `It runs on ${titleOf(device)}, and the data stays there.`;
  job.clear();
  showCases();
}

scale.onchange = () => {
  if (job.refuses("Not changed")) return void (scale.value = String(request.shrink));
  job.clear();
  showCases();
};
byId("race").onclick = () => job.run(race);
