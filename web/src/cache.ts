// Keeps models' files in the browser's Cache Storage, so that a later visit downloads nothing.

import { absoluteUrl } from "./environment.js";

// Version 1: an entry's key is the URL that was asked for, and its body is the whole file.
const CACHE_NAME = "tilewright-models-v1";

async function openCache(): Promise<Cache> {
  if (!globalThis.caches) throw new Error("Cache Storage needs a browser, and https or localhost");
  return caches.open(CACHE_NAME);
}

/** @internal The cache as one load uses it. A cache that fails costs a warning, and never the load. */
export class CachedFiles {
  readonly #fetched: [URL, () => Blob][] = [];

  async find(url: URL): Promise<Blob | undefined> {
    // If it cannot be read, `commit` says why it cannot be written.
    return openCache()
      .then(async (cache) => (await cache.match(url))?.blob())
      .catch(() => undefined);
  }

  add(url: URL, whole: () => Blob): void {
    if (url.protocol.startsWith("http")) this.#fetched.push([url, whole]);
  }

  /** Call it once the model has loaded, so that an error page or a cut file is never kept. */
  async commit(): Promise<void> {
    for (const [url, whole] of this.#fetched) {
      await openCache()
        .then((cache) => cache.put(url, new Response(whole())))
        .catch((error: Error) =>
          console.warn(`tilewright: ${url} is not cached: ${error.message}`),
        );
    }
  }
}

/** Removes the files that `cache: true` has kept: all of them, or those whose URLs start with `prefix`. */
export async function clearModelCache(prefix?: string | URL): Promise<void> {
  if (!globalThis.caches) return;
  const start = prefix === undefined ? "" : absoluteUrl(prefix).href;
  const cache = await openCache();
  const keys = (await cache.keys()).filter(({ url }) => url.startsWith(start));
  await Promise.all(keys.map((key) => cache.delete(key)));
}
