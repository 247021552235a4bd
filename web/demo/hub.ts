// Where a model's folder is: on a hub, by its name, or on the visitor's disk.

import { type Files, onChosen } from "./files.js";
import { byId, element } from "./page.js";

/** The same choice is the same object. */
export type Choice = { name: string; files?: Files };

/** Transformers.js's hub, unless the page's address names a mirror as `?hub=URL`. */
export async function hubUrl(): Promise<string> {
  const mirror = new URLSearchParams(location.search).get("hub");
  if (mirror) return new URL(mirror.replace(/\/?$/, "/"), location.href).href;
  return (await import("@huggingface/transformers")).env.remoteHost;
}

/** Fills an element with the controls, and gives a function that reads them. Each suggestion has a button, and the first is the default. */
export function modelPicker(id: string, suggestions: Record<string, string>): () => Choice {
  const [usual] = Object.keys(suggestions);
  const field = Object.assign(element("input", "wide"), { type: "text", spellcheck: false });
  const input = Object.assign(element("input"), {
    type: "file",
    webkitdirectory: true,
    hidden: true,
  });
  const folder = element("button", "", "Use a folder");
  let choice: Choice = { name: (field.value = usual) };
  const buttons = Object.entries(suggestions).map(([name, title]) =>
    Object.assign(element("button", "", title), {
      onclick: () => (choice = { name: (field.value = name) }),
    }),
  );
  field.placeholder = "A name on the Hugging Face hub";
  field.oninput = () => (choice = { name: field.value.trim() });
  onChosen(folder, input, (files) => {
    field.value = `Your folder ${[...files.values()][0].webkitRelativePath.split("/")[0]}`;
    choice = { name: "your/folder", files };
  });
  byId(id).append(element("label", "row wide", "Model", field), ...buttons, folder, input);
  return () => {
    if (/^[\w.-]+(\/[\w.-]+)?$/.test(choice.name)) return choice;
    throw new Error(
      `The model is "${choice.name}". Give a name such as ${usual}, or use a folder.`,
    );
  };
}
