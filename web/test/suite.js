// The checks and the case table, as calls that take and give plain data. It runs in each engine.

import * as tw from "/dist/index.js";
import { call, callWaiting } from "/dist/runtime.js";

let device;
let checks;

export const kinds = async () => (await tw.devices()).map(({ kind }) => kind);

/** Opens the device, and gives the titles of its checks in these sets. */
export async function openChecks(name, prefixes) {
  const sets = await Promise.all(prefixes.map((prefix) => import(`/test/${prefix}checks.js`)));
  device = await tw.Device.open(name);
  // The first of these needs a heap that has not grown yet.
  checks = Object.assign(
    {},
    ...sets.flatMap((set) => [name === "webgpu" ? set.onWebGpu : set.onCpu, set.everywhere]),
  );
  return { taken: device.kind, titles: Object.keys(checks) };
}

export const check = (title) => checks[title](device);

/** Gives the families' names. The table has a module of its own, so nothing may have been opened. */
export async function openTable(name) {
  tw.configure({ wasmUrl: "/table/table.wasm" });
  device = await tw.Device.open(name);
  return call("family_names");
}

/** Of every `stride`th case: what is wrong with each trial, or "". */
export async function faultsOf(family, stride) {
  const faults = [];
  // A software GPU takes too long to compile every variant.
  const count = call("start_family", family, device.address, !device.software, stride);
  while (faults.length < count) faults.push(await callWaiting("next_fault", []));
  return faults;
}
