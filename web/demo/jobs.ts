// Long work, with its progress, its Stop button and its error beside the control that began it.
// One job runs at a time, since two would spoil each other's figures. No control is ever disabled,
// which would take the focus from it.

import { byId, element, size } from "./page.js";

export interface Work {
  signal: AbortSignal;
  /** `share` is from 0 to 1, if it is known. A screen reader says the step, and not the detail. */
  report(step: string, share?: number, detail?: string): void;
}

let running: { job: Job; stopper: AbortController } | undefined;
const refused = new Set<Job>();

export class Job {
  readonly #progress = Object.assign(element("progress"), { max: 1 });
  readonly #status = Object.assign(element("span", "status"), { role: "status" });
  readonly #detail = element("span", "note");
  readonly #stop = element("button", "stop", "Stop");
  readonly #error = Object.assign(element("p", "error"), { role: "alert" });
  #trigger: Element | null = null;

  /** `title` is what a refusal of another job calls this one. */
  constructor(
    id: string,
    readonly title: string,
  ) {
    byId(id).classList.add("job");
    byId(id).append(this.#stop, this.#status, this.#detail, this.#progress, this.#error);
    this.#progress.ariaLabel = title;
    this.#progress.hidden = this.#stop.hidden = true;
    this.#stop.onclick = () => running?.stopper.abort();
  }

  /** If another job is running, says that `what` was refused. */
  refuses(what = "Not started"): boolean {
    if (!running) return false;
    this.#error.textContent = `${what}: ${running.job.title} is still running. Wait for it, or stop it.`;
    this.#showStop();
    refused.add(this);
    return true;
  }

  async run(task: (work: Work) => Promise<void>): Promise<void> {
    if (this.refuses()) return;
    const { stopper } = (running = { job: this, stopper: new AbortController() });
    const { signal } = stopper;
    const report: Work["report"] = (step, share, detail = "") => {
      if (signal.aborted) return;
      if (this.#status.textContent !== step) this.#status.textContent = step;
      this.#detail.textContent = detail;
      if (share === undefined) this.#progress.removeAttribute("value");
      else this.#progress.value = share;
    };
    document.body.dataset.busy = "true";
    this.clear();
    this.#progress.hidden = false;
    this.#showStop();
    report("Starting…");
    try {
      await task({ signal, report });
      this.#status.textContent = "Done";
    } catch (error) {
      this.#status.textContent = signal.aborted ? "Stopped" : "Failed";
      if (!signal.aborted) this.#error.textContent = (error as Error).message ?? String(error);
    }
    stopper.abort(); // Whatever the task left going.
    running = undefined;
    for (const job of [this, ...refused]) job.#rest();
    refused.clear();
    document.body.dataset.busy = "false";
  }

  /** Forgets how the last run ended. */
  clear(): void {
    this.#status.textContent = this.#error.textContent = "";
  }

  #showStop(): void {
    if (this.#stop.hidden) this.#trigger = document.activeElement;
    this.#stop.hidden = false;
  }

  #rest(): void {
    if (document.activeElement === this.#stop) (this.#trigger as HTMLElement | null)?.focus();
    this.#progress.hidden = this.#stop.hidden = true;
    this.#detail.textContent = "";
    this.#error.textContent = this.#error.textContent!.replace(
      /is still running.*/,
      "was running. Try again.",
    );
  }
}

/** Rejects as soon as the signal is aborted, for work that takes no signal. */
export function until<Value>(signal: AbortSignal, work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export function reportLoading({ report }: Work, loaded: number, total?: number): void {
  const detail = total ? `${size(loaded)} of ${size(total)}` : size(loaded);
  report("Loading the model…", total ? loaded / total : undefined, detail);
}

addEventListener("keydown", ({ key }) => key === "Escape" && running?.stopper.abort());
