// Loads a model from a visitor's files, among which its external data may be under another path.

import * as tw from "tilewright";
import { baseName, type Files } from "../files.js";

export async function openModel(
  path: string,
  files: Files,
  options: tw.ModelOptions,
): Promise<tw.Model> {
  const folder = path.slice(0, -baseName(path).length);
  const externalData: Record<string, File> = {};
  for (const [name, file] of files)
    if (name.startsWith(folder)) externalData[name.slice(folder.length)] = file;
  for (;;) {
    try {
      return await tw.Model.load(files.get(path)!, { ...options, externalData });
    } catch (error) {
      const location = /weights are in the file "(.*)"; give it/.exec(
        (error as Error).message,
      )?.[1];
      if (!location || location in externalData) throw error;
      // A file dialog gives no folders, so each file is taken to be in the one that the model names.
      const inner = location.slice(0, -baseName(location).length);
      for (const file of files.values()) externalData[inner + file.name] ??= file;
      if (!(location in externalData))
        throw new Error(
          `This model keeps its weights in "${location}". Choose or drop that file too, or the model's whole folder.`,
        );
    }
  }
}
