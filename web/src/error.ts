/** @internal In the order of the numbers that C++ gives them, which start at 1. */
export const CODES: readonly ErrorCode[] = [
  "invalid_argument",
  "invalid_model",
  "unsupported",
  "file",
  "out_of_memory",
  "device_lost",
  "no_such_device",
  "cancelled",
  "internal",
];

/** What kind of thing went wrong. */
export type ErrorCode =
  | ("invalid_argument" | "invalid_model" | "unsupported" | "file" | "out_of_memory")
  | ("device_lost" | "no_such_device" | "cancelled" | "internal");

/** Every error that Tilewright raises. The message names the operation, the value and the rule. */
export class TilewrightError extends Error {
  override name = "TilewrightError";
  code: ErrorCode = "invalid_argument";
}

export function errorOf(message: string, code: ErrorCode): TilewrightError {
  return Object.assign(new TilewrightError(message), { code });
}

export function fail(message: string, code: ErrorCode = "invalid_argument"): never {
  throw errorOf(message, code);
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
