// The page's end of a worker: calls that go out in order, and can be aborted.

import { whereInstalled } from "../environment.js";
import { errorOf, TilewrightError } from "../error.js";
import { type Argument, type Method, receiveError, type Reply, type Result } from "./messages.js";

/** No worker could be started, so nothing has been taken from the caller. */
export class NoWorker extends TilewrightError {
  override code = "unsupported" as const;

  constructor(reason: string) {
    super(`the model's worker cannot start: ${reason}`);
  }
}

type Sending<Name extends Method> = [argument: Argument<Name>, transfer?: Transferable[]];

interface Listener {
  signal?: AbortSignal;
  onProgress?: (progress: never) => void;
}

interface Waiting extends Pick<Listener, "onProgress"> {
  resolve(result: never): void;
  reject(error: unknown): void;
}

function spawn(): Worker {
  const installed = whereInstalled(import.meta.url);
  if (installed !== import.meta.url)
    return new Worker(new URL("./worker/main.js", installed), { type: "module" });
  // Bundlers know a worker by this very spelling.
  return new Worker(new URL("./main.js", import.meta.url), { type: "module" });
}

export class Channel {
  readonly #worker: Worker;
  readonly #waiting = new Map<number, Waiting>();
  #sent: Promise<unknown> = Promise.resolve();
  #count = 0;
  #isClosing = false;
  #failure?: Error;

  private constructor(worker: Worker) {
    this.#worker = worker;
    worker.onmessage = ({ data }: MessageEvent<Exclude<Reply, "ready">>) => this.#receive(data);
    worker.onerror = ({ message }) => this.#fail(message);
    worker.onmessageerror = () => this.#fail("a reply could not be read");
  }

  static async open(): Promise<Channel> {
    let worker: Worker | undefined;
    try {
      await new Promise((resolve, reject) => {
        worker = spawn();
        worker.onmessage = resolve;
        worker.onerror = ({ message }) =>
          reject(new Error(message ?? "its script is missing, or the page's policy refuses it"));
      });
      return new Channel(worker!);
    } catch (error) {
      worker?.terminate();
      throw new NoWorker((error as Error).message);
    }
  }

  /** An abort rejects at once. The worker stops at its next chance, and later calls wait for that. */
  call<Name extends Method>(
    method: Name,
    sending: Sending<Name> | Promise<Sending<Name>>,
    { signal, onProgress }: Listener = {},
  ): Promise<Result<Name>> {
    const id = ++this.#count;
    const abort = () => {
      this.#worker.postMessage({ id, method: "abort" });
      this.#settle(id)?.reject(signal!.reason);
    };
    const result = new Promise<Result<Name>>((resolve, reject) =>
      this.#waiting.set(id, { resolve, reject, onProgress }),
    );
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
    const earlier = this.#sent;
    this.#sent = Promise.all([sending, earlier])
      .then(([[argument, transfer = []]]) => {
        if (this.#failure) throw this.#failure;
        const call = { id, method, argument, canAbort: Boolean(signal) };
        if (this.#waiting.has(id)) this.#worker.postMessage(call, transfer);
      })
      .catch((error: unknown) => {
        this.#settle(id)?.reject(error);
        return earlier;
      });
    return result.finally(() => signal?.removeEventListener("abort", abort));
  }

  /** Ends the worker once no call is waited for, even in the middle of one that was aborted. */
  close(): void {
    this.#isClosing = true;
    if (this.#waiting.size === 0) this.#worker.terminate();
  }

  #settle(id: number): Waiting | undefined {
    const waiting = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (this.#isClosing) this.close();
    return waiting;
  }

  #receive(reply: Exclude<Reply, "ready">): void {
    const { id } = reply;
    if ("error" in reply) return this.#settle(id)?.reject(receiveError(reply.error));
    if ("result" in reply) return this.#settle(id)?.resolve(reply.result as never);
    try {
      this.#waiting.get(id)?.onProgress?.(reply.progress as never);
    } catch (error) {
      this.#settle(id)?.reject(error);
    }
  }

  #fail(reason: string): void {
    this.#failure = errorOf(`the model's worker failed: ${reason}`, "internal");
    for (const id of [...this.#waiting.keys()]) this.#settle(id)!.reject(this.#failure);
  }
}
