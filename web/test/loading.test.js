// Responses, request options and the cache, as the server sees them.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { FIXTURES, launch, open, serve, WEB } from "./harness.js";

const MODEL = "/fixtures/external.onnx";
const DATA = "/fixtures/sub%20folder/data%231";

let requests = [];
let isDown = false;
const folders = { dist: join(WEB, "dist"), test: join(WEB, "test"), fixtures: FIXTURES };
const url = await serve(folders, undefined, ({ url, headers }, response) => {
  if (url === "/stalled") return response.write("\b") || true;
  if (url === MODEL && isDown) return response.end("<!doctype html>Back soon");
  if (url === MODEL || url === DATA)
    requests.push([url, headers["x-key"]].filter(Boolean).join(" "));
});
const browser = await launch({ webgpu: false });
const page = await open(browser, url);

async function comeBack() {
  await page.reload();
  await page.evaluate(async () => {
    const [tw, support] = await Promise.all(
      ["/dist/index.js", "/test/support.js"].map((x) => import(x)),
    );
    const check = async (source, options) => {
      const model = await tw.Model.load(source, options);
      await support.replay(model, "external");
      model.dispose();
    };
    Object.assign(globalThis, support, { tw, check, MODEL: support.urlOf("external") });
  });
}
await comeBack();

/** Runs `action` in the page, and gives the requests for the model's files. */
async function inPage(action, argument) {
  requests = [];
  await page.evaluate(action, argument);
  return requests;
}
/* global tw, check, refuses, same */

test("a Response is read once, and its data is fetched from beside it", async () => {
  const asked = await inPage(async () => {
    const response = await fetch(MODEL);
    await check(response);
    await refuses(() => check(response), "has been read");
    await refuses(async () => check(await fetch("/fixtures/absent")), "answered 404", "file");
    await refuses(async () => check(await fetch("/"), { cache: true }), "no file is given by URL");
  });
  assert.deepEqual(asked, [MODEL, DATA]);
});

test("a Response that has stalled can be aborted", () =>
  inPage(async () => {
    const loading = check(await fetch("/stalled"), { signal: AbortSignal.timeout(100) });
    same(await loading.catch((error) => error.name), "TimeoutError");
  }));

for (const worker of [false, true]) {
  const where = worker ? "in a worker" : "in a page";

  test(`request options go with every file, ${where}`, async () => {
    const asked = await inPage(
      (worker) => check(MODEL, { worker, request: { headers: new Headers({ "x-key": "open" }) } }),
      worker,
    );
    assert.deepEqual(asked, [`${MODEL} open`, `${DATA} open`]);
  });

  test(`a second visit downloads nothing, ${where}`, async () => {
    const load = (worker) => check(MODEL, { worker, cache: true });
    await inPage(() => tw.clearModelCache());
    assert.deepEqual(await inPage(load, worker), [MODEL, DATA]);
    await comeBack();
    assert.deepEqual(await inPage(load, worker), []);
  });
}

test("as in Safari 26, with no Symbol.dispose and no stream that can be transferred", async () => {
  const safari = await open(browser, url);
  const answer = await safari.evaluate(async (path) => {
    const { structuredClone: clone, Symbol: Real } = globalThis;
    globalThis.Symbol = (name) => Real(name);
    for (const name of Object.getOwnPropertyNames(Real))
      if (!(name in Symbol) && name !== "dispose") Symbol[name] = Real[name];
    const refuse = (options) => {
      if ((options?.transfer ?? options)?.some((x) => x instanceof ReadableStream))
        throw new DOMException("The object can not be cloned.", "DataCloneError");
    };
    const { postMessage } = Worker.prototype;
    globalThis.structuredClone = (value, options) => (refuse(options), clone(value, options));
    Worker.prototype.postMessage = function (message, options) {
      refuse(options);
      postMessage.call(this, message, options);
    };
    const tw = await import("/dist/index.js");
    const model = await tw.Model.load(await fetch(path), { worker: true });
    await (await import("/test/support.js")).replay(model, "external");
    model[Symbol.for("Symbol.dispose")]();
    return model.run({}).catch(({ message }) => message);
  }, MODEL);
  assert.equal(answer, "the model has been disposed");
});

test("the cache is used only when asked for, and can be cleared in part", async () => {
  await inPage(() => check(MODEL, { cache: true }));
  assert.deepEqual(await inPage(() => check(MODEL)), [MODEL, DATA]);
  await inPage(() => tw.clearModelCache("/fixtures/sub folder/"));
  assert.deepEqual(await inPage(() => check(MODEL, { cache: true })), [DATA]);
});

test("entries of version 1 open", async () => {
  await inPage(
    async (paths) => {
      await tw.clearModelCache();
      await (await caches.open("tilewright-models-v1")).addAll(paths);
    },
    [MODEL, DATA],
  );
  assert.deepEqual(await inPage(() => check(MODEL, { cache: true })), []);
});

test("a file that does not load is not kept", async () => {
  isDown = true;
  await inPage(async () => {
    await tw.clearModelCache();
    await refuses(() => check(MODEL, { cache: true }), "an HTML page");
  });
  isDown = false;
  assert.deepEqual(await inPage(() => check(MODEL, { cache: true })), [MODEL, DATA]);
});

test("a full cache costs a warning, and not the load", () =>
  inPage(async () => {
    await tw.clearModelCache();
    const warnings = [];
    console.warn = (text) => warnings.push(text.endsWith("is not cached: Quota exceeded"));
    Cache.prototype.put = () => Promise.reject(new DOMException("Quota exceeded"));
    await check(MODEL, { cache: true });
    same(warnings, [true, true]);
  }));
