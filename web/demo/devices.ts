// The choice of a device, and why it is what it is.

import * as tw from "tilewright";
import { Job } from "./jobs.js";
import { byId, element } from "./page.js";

const GPU_FEATURES = ["subgroups", "f16", "timestamps", "matrices"];

const picker = byId<HTMLSelectElement>("devices");
const job = new Job("device-job", "opening the device");
let chosen: tw.DeviceName = "auto";

export function titleOf({ kind, name, software }: tw.DeviceInfo): string {
  return `${kind === "cpu" ? "CPU" : "WebGPU"}: ${name}${software ? " (software)" : ""}`;
}

/** If the last one was lost, this is a new one. */
export const openChosen = (): Promise<tw.Device> => tw.Device.open(chosen);

function noticeFor(device: tw.Device, [best]: tw.DeviceInfo[]): string {
  if (device.software)
    return "This GPU is emulated in software. It is slow, and its times say little about real ones.";
  if (best.software)
    return "Models run on the CPU: this browser's only GPU is emulated in software, which is slower.";
  if (best.kind === "webgpu") return "";
  if (!isSecureContext) return "Models run on the CPU: WebGPU needs a page on https or localhost.";
  return navigator.gpu
    ? "Models run on the CPU: this browser's WebGPU is off, or found no GPU that it can use."
    : "Models run on the CPU: this browser has no WebGPU.";
}

/** `onChange` is called for the first device too. */
export async function setUpDevices(onChange: (device: tw.Device) => void): Promise<void> {
  const open = async (name: tw.DeviceName) => {
    let device: tw.Device | undefined;
    await job.run(async () => {
      const all = await tw.devices();
      if (picker.length === 0)
        picker.append(...all.map((info) => new Option(titleOf(info), info.id)));
      const { id, kind, features } = (device = await tw.Device.open(name));
      chosen = id;
      byId("notice").textContent = noticeFor(device, all);
      byId("features").replaceChildren(
        ...(kind === "webgpu" ? GPU_FEATURES : features).map((feature) =>
          features.includes(feature)
            ? element("li", "", feature)
            : element("li", "off", `no ${feature}`),
        ),
      );
    });
    picker.value = chosen;
    if (device) onChange(device);
  };
  picker.onchange = () => {
    if (job.refuses("Not changed")) picker.value = chosen;
    else void open(picker.value as tw.DeviceName);
  };
  await open("auto");
}
