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

/** Fills an element with the controls, and gives a function that reads them. The first suggestion is the default. */
export function modelPicker(id: string, suggestions: Record<string, string>): () => Choice {
  const options = Object.entries(suggestions).map(([name, what]) => new Option(what, name));
  const list = Object.assign(element("datalist", "", ...options), { id: `${id}-names` });
  const field = Object.assign(element("input", "wide"), { type: "search", spellcheck: false });
  const button = element("button", "", "Use a folder");
  const input = Object.assign(element("input"), {
    type: "file",
    webkitdirectory: true,
    hidden: true,
  });
  let choice: Choice = { name: (field.value = options[0].value) };
  field.setAttribute("list", list.id);
  field.placeholder = "A name on the Hugging Face hub";
  field.oninput = () => (choice = { name: field.value.trim() });
  onChosen(button, input, (files) => {
    field.value = `Your folder ${[...files.values()][0].webkitRelativePath.split("/")[0]}`;
    choice = { name: "your/folder", files };
  });
  byId(id).append(element("label", "row wide", "Model", field), list, button, input);
  return () => {
    if (/^[\w.-]+(\/[\w.-]+)?$/.test(choice.name)) return choice;
    throw new Error(
      `The model is "${choice.name}". Give a name such as ${options[0].value}, or use a folder.`,
    );
  };
}
