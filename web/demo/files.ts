// A visitor's files, each by its path inside the folder that was chosen or dropped.

export type Files = Map<string, File>;

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);

/** Has `button` open the dialog of a file input. The same files may be chosen again. */
export function onChosen(
  button: HTMLElement,
  input: HTMLInputElement,
  take: (files: Files) => void,
): void {
  button.onclick = () => input.click();
  input.onchange = () => {
    const pathOf = (file: File) => file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name;
    const files: Files = new Map([...input.files!].map((file) => [pathOf(file), file]));
    input.value = "";
    if (files.size > 0) take(files);
  };
}

async function addFolder(folder: FileSystemDirectoryEntry, prefix: string, files: Files) {
  const reader = folder.createReader();
  const next = () => new Promise<FileSystemEntry[]>((...ends) => reader.readEntries(...ends));
  for (let entries; (entries = await next()).length > 0; ) {
    for (const entry of entries) {
      const path = prefix + entry.name;
      if (entry.isDirectory) await addFolder(entry as FileSystemDirectoryEntry, `${path}/`, files);
      else
        files.set(
          path,
          await new Promise((...ends) => (entry as FileSystemFileEntry).file(...ends)),
        );
    }
  }
}

/** Call it during the event, after which the items are gone. */
export async function droppedFiles({ items }: DataTransfer): Promise<Files> {
  const files: Files = new Map();
  const folders = [...items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry?.isDirectory)
      return addFolder(entry as FileSystemDirectoryEntry, `${entry.name}/`, files);
    if (file) files.set(file.name, file);
  });
  await Promise.all(folders);
  return files;
}
