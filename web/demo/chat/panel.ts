// The chat: each runtime in turn answers the same conversation, in a worker of its own.

import type { DataType, Message } from "@huggingface/transformers";
import type * as tw from "tilewright";
import { openChosen, titleOf } from "../devices.js";
import { type Choice, hubUrl, modelPicker } from "../hub.js";
import { Job, reportLoading, until, type Work } from "../jobs.js";
import { byId, duration, element } from "../page.js";
import { ask } from "../workers.js";
import type { Event, Request } from "./worker.js";

const [OURS, PEER] = ["Tilewright", "onnxruntime-web"];
// In the order of preference, with the ends of their files' names.
const PRECISIONS = { q4f16: "_q4f16", q4: "_q4", q8: "_quantized", fp16: "_fp16", fp32: "" };

const job = new Job("chat-job", "the chat");
const field = byId<HTMLInputElement>("message");
const chosenModel = modelPicker("chat-model", {
  "HuggingFaceTB/SmolLM2-135M-Instruct": "Smallest",
  "HuggingFaceTB/SmolLM2-360M-Instruct": "Larger",
});
const workers = new Map<string, Worker>();
let held: unknown[] = [];
let history: Message[] = [];

function precisionFor({ files }: Choice, device: tw.Device): DataType {
  const present = Object.entries(PRECISIONS)
    .filter(([, end]) => files?.has(`onnx/model${end}.onnx`) ?? true)
    .map(([name]) => name);
  if (present.length === 0)
    throw new Error(
      "The folder has no onnx/model.onnx, in any precision. It must be laid out as on the hub.",
    );
  const suited = present.find((name) => device.features.includes("f16") || !name.endsWith("f16"));
  return (byId<HTMLSelectElement>("precision").value || (suited ?? present[0])) as DataType;
}

function workerFor(runtime: string): Worker {
  // Vite wants a worker's options written out.
  const worker =
    workers.get(runtime) ??
    (runtime === OURS
      ? new Worker(new URL("./worker.ts", import.meta.url), { type: "module" })
      : new Worker(new URL("./worker.ts", import.meta.url), {
          type: "module",
          name: "onnxruntime-web",
        }));
  workers.set(runtime, worker);
  return worker;
}

async function reply(
  runtime: string,
  request: Request,
  place: HTMLElement,
  work: Work,
): Promise<string> {
  const [rate, words, note] = [element("strong", "rate"), element("p", "words"), element("small")];
  const heading = element("div", "row spread", element("h3", "", runtime), rate);
  const card = element("article", runtime === OURS ? "reply ours" : "reply", heading, words, note);
  work.report(`Starting ${runtime}…`);
  await ask(workerFor(runtime), request, work.signal, (event: Event) => {
    if ("loaded" in event) {
      if (event.loaded < event.total) return reportLoading(work, event.loaded, event.total);
      return work.report(`Preparing ${runtime}…`);
    }
    const { text, times } = event;
    if (!card.isConnected) place.append(card);
    work.report(`${runtime} is writing…`, times.length / request.length);
    words.textContent = text;
    if (times.length < 2) return;
    const perSecond = (times.length - 1) / (times.at(-1)! - times[0]);
    rate.textContent = `${Number(perSecond.toPrecision(3))} tokens a second`;
    note.textContent = `${times.length} tokens, the first after ${duration(times[0])}`;
  }).catch((error: Error) => {
    workers.delete(runtime);
    throw work.signal.aborted ? error : new Error(`${runtime} could not reply: ${error.message}`);
  });
  return words.textContent!;
}

async function send(work: Work): Promise<void> {
  const [choice, content] = [chosenModel(), field.value];
  const [device, hub] = await until(work.signal, Promise.all([openChosen(), hubUrl()]));
  const dtype = precisionFor(choice, device);
  for (const name of ["config.json", "tokenizer.json"])
    if (choice.files?.has(name) === false) throw new Error(`The folder has no ${name}.`);
  const wanted = [choice, device.kind, dtype];
  if (wanted.some((part, i) => part !== held[i])) {
    for (const worker of workers.values()) worker.terminate();
    workers.clear();
    held = wanted;
  }
  const request: Request = {
    model: { ...choice, hub, dtype, device: device.kind === "cpu" ? "wasm" : "webgpu" },
    messages: [...history, { role: "user", content }],
    length: byId<HTMLInputElement>("length").valueAsNumber,
  };
  const replies = element("div", "pair");
  const where = `${titleOf(device)}${device.kind === "cpu" ? ", one thread each" : ""}, in ${dtype}`;
  const turn = element(
    "li",
    "stack",
    element("p", "question", content),
    replies,
    element("small", "", where),
  );
  byId("conversation").append(turn);
  field.value = "";
  try {
    history = [
      ...request.messages,
      { role: "assistant", content: await reply(OURS, request, replies, work) },
    ];
  } catch (error) {
    if (replies.childElementCount === 0) turn.remove();
    field.value ||= content;
    throw error;
  }
  if (byId<HTMLInputElement>("compare").checked) await reply(PEER, request, replies, work);
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  void job.run(send);
};
byId("restart").onclick = () => {
  if (job.refuses()) return;
  history = [];
  byId("conversation").replaceChildren();
  job.clear();
};
