// Starts the page. Each panel wires up its own controls.

import * as tw from "tilewright";
import "./chat/panel.js";
import { setUpDevices } from "./devices.js";
import { Job } from "./jobs.js";
import { byId } from "./page.js";
import { raceOn } from "./race/panel.js";
import { showPanel } from "./tabs.js";
import { timeOnNewDevice } from "./timer/panel.js";
import "./vision/panel.js";

const forgetting = new Job("forget-job", "forgetting the models");
byId("forget").onclick = () =>
  forgetting.run(async () => {
    await tw.clearModelCache();
    await globalThis.caches?.delete((await import("@huggingface/transformers")).env.cacheKey);
  });

showPanel("chat");
void setUpDevices((device) => {
  raceOn(device);
  timeOnNewDevice();
});
