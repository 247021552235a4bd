// The package fits itself to a GPU's limits, speed and memory.

import { join } from "node:path";
import { test } from "node:test";
import { FIXTURES, launch, open, serve, unlessThorough, WEB } from "./harness.js";

const folders = Object.fromEntries(
  ["dist", "test", "bench"].map((name) => [name, join(WEB, name)]),
);
const page = await open(await launch(), await serve({ ...folders, fixtures: FIXTURES }));
const titles = await page.evaluate(async () =>
  Object.keys((globalThis.checks = (await import("/test/fitting-checks.js")).checks)),
);
for (const title of titles) {
  const skip = title.startsWith("tuning") && unlessThorough;
  test(title, { skip }, () => page.evaluate((title) => globalThis.checks[title](), title));
}
