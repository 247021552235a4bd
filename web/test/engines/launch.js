// Installs Firefox and Deno, starts them, and calls the functions of test/ in them.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { isolate, serve, WEB } from "../harness.js";

const PACKAGES = ["firefox=157", "deno=2.8", "libvulkan-loader"];
const PREFIX = join(WEB, "build/engines", PACKAGES.join("_").replaceAll("=", ""));
const PREFERENCES = {
  "dom.webgpu.enabled": true,
  "dom.webgpu.allow-in-parent": true, // A headless Firefox has no GPU process.
  "gfx.webgpu.ignore-blocklist": true,
  "dom.max_script_run_time": 0,
  "media.autoplay.default": 0,
  // Nothing but the page's own server is reached, since no name resolves.
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
};

/** False if there is no way to. Both find the software GPU through the Vulkan loader beside them. */
export function install() {
  if (existsSync(join(PREFIX, "complete"))) return true;
  const conda = ["micromamba", "mamba", "conda"].find((name) => !spawnSync(name, ["-h"]).error);
  if (!conda) return false;
  rmSync(PREFIX, { recursive: true, force: true });
  const channel = ["--override-channels", "--channel", "conda-forge"];
  execFileSync(conda, ["create", "--yes", "--quiet", ...channel, "--prefix", PREFIX, ...PACKAGES]);
  writeFileSync(join(PREFIX, "complete"), "");
  return true;
}

// bin/firefox is a script, which a signal would end alone.
const PROGRAMS = { firefox: "bin/FirefoxApp/firefox", deno: "bin/deno" };
const ARGUMENTS = {
  firefox(url, home) {
    const lines = Object.entries(PREFERENCES).map(([name, x]) => `user_pref("${name}", ${x});\n`);
    writeFileSync(join(home, "user.js"), lines.join(""));
    return ["--headless", "--no-remote", "--profile", home, `${url}test/engines/remote.html`];
  },
  deno(url) {
    const { host } = new URL(url);
    const rights = [`--allow-net=${host}`, `--allow-import=${host}`];
    return [
      "run",
      "--no-config",
      "--v8-flags=--expose-gc",
      ...rights,
      "--location",
      url,
      `${url}test/engines/remote.js`,
    ];
  },
};

const environmentIn = (home) => ({
  ...process.env,
  ...{ HOME: home, XDG_RUNTIME_DIR: home, DENO_DIR: home, LD_LIBRARY_PATH: join(PREFIX, "lib") },
  ...{ MOZ_CRASHREPORTER_DISABLE: "1", DENO_NO_UPDATE_CHECK: "1" },
});

/** What a project's script prints. */
export function runDeno(script, ...words) {
  const options = { cwd: dirname(script), env: environmentIn(dirname(script)), timeout: 100_000 };
  return execFileSync(
    join(PREFIX, PROGRAMS.deno),
    ["run", "--allow-read", "--node-modules-dir=manual", script, ...words],
    options,
  );
}

/** Gives `call(path, name, ...parameters)`, on a fresh page or process that lasts as long as the test `t`. */
export async function start(t, engine, folders, { isIsolated = false } = {}) {
  let arrival = Promise.withResolvers();
  const url = await serve(folders, undefined, (request, response) => {
    if (isIsolated) isolate(request, response);
    if (request.url !== "/next") return false;
    return json(request).then((outcome) => arrival.resolve({ ...outcome, response }));
  });
  const home = mkdtempSync(join(tmpdir(), "tilewright-"));
  const env = environmentIn(home);
  const child = spawn(join(PREFIX, PROGRAMS[engine]), ARGUMENTS[engine](url, home), { env });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text));
  const ended = once(child, "exit").then(() => ({ error: `${engine} has ended:\n${log}` }));
  t.after(async () => {
    child.kill();
    await ended;
    // After a crash, its other processes may hold these open.
    for (const stream of child.stdio) stream.destroy();
    rmSync(home, { recursive: true, maxRetries: 9 });
  });
  const next = () => Promise.race([ended, arrival.promise]);
  let last = await next();
  return async (path, name, ...parameters) => {
    arrival = Promise.withResolvers();
    last.response?.end(JSON.stringify([path, name, parameters]));
    last = await next();
    if (last.error) throw new Error(last.error);
    return last.result;
  };
}
