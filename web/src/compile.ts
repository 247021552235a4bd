// Traces a function of tensors into one fused plan. src/api/trace.h is the other side.

import { fail } from "./error.js";
import { call } from "./runtime.js";
import { type Fields, Tensor } from "./tensor.js";

type Argument = Tensor | number | bigint | boolean | string | null | undefined;
type Plans = Map<string, [address: number, isList: boolean]>;

// Of one function. Each is for one signature, and the oldest goes first.
const MOST_PLANS = 64;

function trim(plans: Plans, most = 0): void {
  for (const [signature, [address]] of plans) {
    if (plans.size <= most) return;
    call("free_compiled", address);
    plans.delete(signature);
  }
}

const forgotten = new FinalizationRegistry<Plans>(trim);
const isTensor = (value: unknown) => value instanceof Tensor;
const tensorsFrom = (name: string, ...parameters: unknown[]) =>
  call<Fields[]>(name, ...parameters).map((fields) => new Tensor(fields));
let isTracing = false;

function describe(value: Argument): unknown {
  if (isTensor(value)) return [value.dtype, value.shape, value.device.address];
  if (Object(value) === value)
    fail("compile: an argument is an object; it must be a Tensor or a primitive value");
  return typeof value + (Object.is(value, -0) ? "-0" : String(value));
}

/**
 * `body`, with its operations fused into one plan, as those of a model are. It is traced once for
 * each signature: the shapes, types and devices of its tensors, and the values of its other
 * arguments. Whatever else it uses counts as a constant. `dispose` frees its plans.
 */
export function compile<Arguments extends Argument[], Result extends Tensor | Tensor[]>(
  body: (...given: Arguments) => Result,
): ((...given: Arguments) => Result) & Disposable & { dispose(): void } {
  const plans: Plans = new Map();
  const compiled = (...given: Arguments): Result => {
    const tensors = given.filter(isTensor);
    // Within another, it joins that one's plan.
    if (isTracing || !tensors.length) return body(...given);
    const signature = JSON.stringify(given.map(describe));
    if (!plans.has(signature)) {
      const standIns = tensorsFrom("begin_trace", tensors);
      let next = 0;
      isTracing = true;
      try {
        const returned = body(
          ...(given.map((x) => (isTensor(x) ? standIns[next++] : x)) as Arguments),
        );
        const results = [returned].flat();
        if (!results.every(isTensor))
          fail("compile: the function must return a Tensor or an array of them, and not be async");
        plans.set(signature, [call("compile", standIns[0], results), !isTensor(returned)]);
      } finally {
        isTracing = false;
      }
      trim(plans, MOST_PLANS);
    }
    const [address, isList] = plans.get(signature)!;
    const results = tensorsFrom("run_compiled", address, tensors);
    return (isList ? results : results[0]) as Result;
  };
  const dispose = () => trim(plans);
  forgotten.register(compiled, plans);
  return Object.assign(compiled, { dispose, [Symbol.dispose]: dispose });
}
