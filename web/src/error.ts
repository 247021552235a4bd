/** Every error that Tilewright raises. The message names the operation, the value and the rule. */
export class TilewrightError extends Error {
  override name = "TilewrightError";
}

export function fail(message: string): never {
  throw new TilewrightError(message);
}

/** Refuses misspelt options, which would otherwise do nothing. */
export function checkOptions(operation: string, options: object, known: readonly string[]): void {
  if (typeof options !== "object" || Array.isArray(options))
    fail(`${operation}: the options are ${String(options)}; they must be an object`);
  for (const name in options) {
    if (!known.includes(name))
      fail(`${operation}: the option "${name}" is unknown; the options are ${known.join(", ")}`);
  }
}
