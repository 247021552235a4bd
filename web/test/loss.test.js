// Models and sessions outlive their device, whether it is destroyed or Chromium's GPU process crashes.

import { join } from "node:path";
import { test } from "node:test";
import { FIXTURES, launch, open, serve, WEB } from "./harness.js";

const folders = { dist: join(WEB, "dist"), test: join(WEB, "test"), fixtures: FIXTURES };
const browser = await launch();
const page = await open(browser, await serve(folders));
const titles = await page.evaluate(async () =>
  Object.keys((globalThis.checks = (await import("/test/loss-checks.js")).onWebGpu)),
);
const session = await browser.newBrowserCDPSession();
await page.exposeFunction("crashGpuProcess", () => session.send("Browser.crashGpuProcess"));

for (const title of titles)
  test(title, () => page.evaluate((title) => globalThis.checks[title](), title));
