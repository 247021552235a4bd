// Converts JavaScript's arguments to those of the module's operations.

import { checkOptions, fail } from "./error.js";
import { make, type Tensor } from "./tensor.js";

/** A number takes the other argument's type where its kind allows. A whole one counts as an integer. */
export type Operand = Tensor | number | bigint | boolean;
/** One number stands for a list of one. */
export type Sizes = number | readonly number[];

export interface Out {
  /** Receives the result, and is returned. It must have the result's type and shape. */
  out?: Tensor;
}

/** `known` names the options besides `out`. */
export function apply(
  name: string,
  options: Out,
  known: string[],
  ...parameters: unknown[]
): Tensor {
  checkOptions(name, options, [...known, "out"]);
  const result = make(name, ...parameters, options.out);
  if (!options.out) return result;
  result.dispose();
  return options.out;
}

export function listed(sizes: Sizes | undefined): readonly number[] | undefined {
  return typeof sizes === "number" ? [sizes] : sizes;
}

/** The place of `name` in a C++ enumeration. */
export function choice(role: string, name: string, names: readonly string[]): number {
  if (!names.includes(name))
    fail(`the ${role} "${name}" is unknown; the names are ${names.join(", ")}`);
  return names.indexOf(name);
}
