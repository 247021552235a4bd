// Both ends of a worker that answers each request with a series of events.

type Message<Event> = { event: Event } | { end: true; error?: string };

/** Settles when the worker has answered in full. If it fails or is aborted, the worker is ended. */
export function ask<Request, Event>(
  worker: Worker,
  request: Request,
  signal: AbortSignal,
  onEvent: (event: Event) => void,
): Promise<void> {
  let abort: () => void;
  return new Promise<void>((resolve, reject) => {
    const fail = (error: unknown) => (worker.terminate(), reject(error));
    signal.addEventListener("abort", (abort = () => fail(signal.reason)));
    if (signal.aborted) return abort();
    worker.onerror = ({ message }) => fail(new Error(message ?? "A worker could not be loaded."));
    worker.onmessage = ({ data }: MessageEvent<Message<Event>>) => {
      if ("event" in data) onEvent(data.event);
      else if (data.error === undefined) resolve();
      else fail(new Error(data.error));
    };
    worker.postMessage(request);
  }).finally(() => signal.removeEventListener("abort", abort));
}

/** Call it before the worker's first `await`, or a request may be missed. */
export function answer<Request, Event>(
  handle: (request: Request, tell: (event: Event) => void) => Promise<void>,
): void {
  const post = (message: Message<Event>) => postMessage(message);
  onmessage = ({ data }: MessageEvent<Request>) =>
    handle(data, (event) => post({ event })).then(
      () => post({ end: true }),
      (error: Error) => post({ end: true, error: error?.message ?? String(error) }),
    );
}
