// Wires up the page.

import * as tw from "tilewright";
import { inspect, measure } from "./inspection.js";
import { sampleNetwork } from "./onnx.js";
import { byId, element, perform } from "./page.js";
import { race, showCases } from "./race.js";

const GPU_FEATURES = ["subgroups", "f16", "timestamps", "matrices"];

const picker = byId<HTMLSelectElement>("devices");
const chooser = byId<HTMLInputElement>("files");
let files: File[] = [];

async function openChosen(): Promise<tw.Device> {
  const device = await tw.Device.open(picker.value as tw.DeviceName);
  const names = device.kind === "webgpu" ? GPU_FEATURES : device.features;
  byId("features").replaceChildren(
    ...names.map((name) => element("li", device.features.includes(name) ? "" : "off", name)),
  );
  return device;
}

function load(given = files): Promise<void> {
  return perform(async () => {
    const device = await openChosen();
    if (given.length > 0) await inspect((files = given), device);
  });
}

const tabs = [...document.querySelectorAll<HTMLElement>("[role=tab]")];
function select(chosen: HTMLElement): void {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab === chosen);
    byId(tab.getAttribute("aria-controls")!).hidden = tab !== chosen;
  }
}
for (const tab of tabs) tab.onclick = () => select(tab);

picker.onchange = () => load();
chooser.onchange = () => load([...chooser.files!]).then(() => (chooser.value = ""));
byId("choose").onclick = () => chooser.click();
byId("sample").onclick = () => load([sampleNetwork()]);
byId("sizes").onsubmit = (event) => {
  event.preventDefault();
  void perform(measure);
};
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      event.preventDefault();
      byId("drop").classList.toggle("over", event.type === "dragover");
      if (event.type !== "drop") return;
      select(tabs[0]);
      void load([...event.dataTransfer!.files]);
    };
byId("scale").onchange = showCases;
byId("race").onclick = () => perform(() => tw.Device.open("webgpu").then(race));

void perform(async () => {
  const devices = await tw.devices();
  picker.append(
    ...devices.map(
      ({ id, name, software }) =>
        new Option(
          `${id === "cpu" ? "CPU" : "WebGPU"}: ${name}${software ? " (software)" : ""}`,
          id,
        ),
    ),
  );
  picker.value = (await tw.Device.open()).id;
  if (devices[0].software) byId<HTMLSelectElement>("scale").value = "32";
  byId("emulated").hidden = !devices[0].software;
  showCases();
  await openChosen();
});
