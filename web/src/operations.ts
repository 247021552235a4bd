// Reductions, norms, products and windows.

import { apply, choice, listed, type Out, type Sizes } from "./calling.js";
import type { Shape, Tensor } from "./tensor.js";

const reduction =
  (name: string) =>
  (x: Tensor, axes?: Sizes, options: Out & { keepdims?: boolean } = {}): Tensor =>
    apply(name, options, ["keepdims"], x, listed(axes), options.keepdims ?? false);
export const sum = reduction("sum");
export const prod = reduction("prod");
export const mean = reduction("mean");
export const max = reduction("max");
export const min = reduction("min");
export const any = reduction("any");
export const all = reduction("all");
/** NumPy's `var`. */
export const variance = reduction("var");
export const std = reduction("stddev");

const distribution =
  (name: string) =>
  (x: Tensor, axis = -1, options: Out = {}): Tensor =>
    apply(name, options, [], x, axis);
export const softmax = distribution("softmax");
export const logSoftmax = distribution("log_softmax");

export interface NormOptions extends Out {
  scale?: Tensor;
  bias?: Tensor;
  epsilon?: number;
}

const norm =
  (name: string) =>
  (x: Tensor, options: NormOptions & { axis?: number } = {}): Tensor => {
    const { scale, bias, axis = -1, epsilon = 1e-5 } = options;
    return apply(
      name,
      options,
      ["scale", "bias", "axis", "epsilon"],
      x,
      scale,
      bias,
      axis,
      epsilon,
    );
  };
/** Over `axis` and those after it. */
export const layerNorm = norm("layer_norm");
export const rmsNorm = norm("rms_norm");

/** Of [batch, channels, ...], with a scale and a bias for each channel. */
export function groupNorm(x: Tensor, groups: number, options: NormOptions = {}): Tensor {
  const { scale, bias, epsilon = 1e-5 } = options;
  return apply(
    "group_norm",
    options,
    ["scale", "bias", "epsilon"],
    x,
    groups,
    scale,
    bias,
    epsilon,
  );
}

const ACTIVATIONS = ["none", "relu", "sigmoid", "tanh", "gelu"] as const;

/** Both are applied inside the kernel. */
export interface ProductOptions extends Out {
  bias?: Tensor;
  activation?: (typeof ACTIVATIONS)[number];
}

const activationOf = ({ activation = "none" }: ProductOptions) =>
  choice("activation", activation, ACTIVATIONS);

export function matmul(a: Tensor, b: Tensor, options: ProductOptions = {}): Tensor {
  return apply(
    "matmul",
    options,
    ["bias", "activation"],
    a,
    b,
    options.bias,
    activationOf(options),
  );
}

export function einsum(equation: string, operands: readonly Tensor[], options: Out = {}): Tensor {
  return apply("einsum", options, [], equation, operands);
}

/** Each has one number for all spatial axes, or one for each. The padding may also list those before and then those after. */
export interface WindowOptions extends Out {
  stride?: Sizes;
  padding?: Sizes;
  dilation?: Sizes;
}

const WINDOW = ["stride", "padding", "dilation"];
const windowOf = ({ stride = [], padding = 0, dilation = 1 }: WindowOptions) =>
  [stride, padding, dilation].map(listed);

const convolution =
  (name: string) =>
  (
    x: Tensor,
    weights: Tensor,
    options: ProductOptions & WindowOptions & { groups?: number } = {},
  ): Tensor =>
    apply(
      name,
      options,
      [...WINDOW, "bias", "activation", "groups"],
      x,
      weights,
      options.bias,
      ...windowOf(options),
      options.groups ?? 1,
      activationOf(options),
    );
/** Convolves [batch, channels, 1 to 3 axes] with [outputs, channels / groups, size...]. */
export const conv = convolution("conv");
export const conv2d = conv;
/** The gradient of `conv`, with weights of [channels, outputs / groups, size...]. */
export const convTranspose = convolution("conv_transpose");

const pool =
  (name: string) =>
  (x: Tensor, size: Sizes, options: WindowOptions = {}): Tensor =>
    apply(name, options, WINDOW, x, listed(size), ...windowOf(options));
/** The windows abut by default. */
export const maxPool = pool("max_pool");
/** The padding does not count. */
export const avgPool = pool("avg_pool");

const INTERPOLATIONS = ["nearest", "linear", "cubic"] as const;

/** Gives the last axes these sizes. Integers are rounded. */
export function resize(
  x: Tensor,
  sizes: Shape,
  options: Out & {
    mode?: (typeof INTERPOLATIONS)[number];
    alignCorners?: boolean;
    antialias?: boolean;
  } = {},
): Tensor {
  const { mode = "linear", alignCorners = false, antialias = false } = options;
  return apply(
    "resize",
    options,
    ["mode", "alignCorners", "antialias"],
    x,
    sizes,
    choice("mode", mode, INTERPOLATIONS),
    alignCorners,
    antialias,
  );
}
