// Elementwise operations. They follow NumPy's broadcasting and type promotion.

import { apply, type Operand, type Out } from "./calling.js";
import type { DType } from "./dtype.js";
import type { Tensor } from "./tensor.js";

const unary =
  (name: string) =>
  (x: Tensor, options: Out = {}): Tensor =>
    apply(name, options, [], x);
const binary =
  (name: string) =>
  (a: Operand, b: Operand, options: Out = {}): Tensor =>
    apply(name, options, [], a, b);

export const negative = unary("negative");
export const abs = unary("abs");
export const sqrt = unary("sqrt");
export const exp = unary("exp");
export const log = unary("log");
export const tanh = unary("tanh");
export const sin = unary("sin");
export const cos = unary("cos");
export const tan = unary("tan");
export const arcsin = unary("arcsin");
export const arccos = unary("arccos");
export const arctan = unary("arctan");
export const sinh = unary("sinh");
export const cosh = unary("cosh");
export const arcsinh = unary("arcsinh");
export const arccosh = unary("arccosh");
export const arctanh = unary("arctanh");
export const log1p = unary("log1p");
export const expm1 = unary("expm1");
export const sigmoid = unary("sigmoid");
export const erf = unary("erf");
export const floor = unary("floor");
export const ceil = unary("ceil");
export const round = unary("round");
export const sign = unary("sign");
export const isnan = unary("isnan");
export const isinf = unary("isinf");
export const isfinite = unary("isfinite");
export const invert = unary("invert");
export const logicalNot = unary("logical_not");
export const relu = unary("relu");
export const gelu = unary("gelu");

export const add = binary("add");
export const subtract = binary("subtract");
export const multiply = binary("multiply");
export const divide = binary("divide");
export const power = binary("power");
export const maximum = binary("maximum");
export const minimum = binary("minimum");
export const remainder = binary("remainder");
export const floorDivide = binary("floor_divide");
export const equal = binary("equal");
export const notEqual = binary("not_equal");
export const less = binary("less");
export const lessEqual = binary("less_equal");
export const greater = binary("greater");
export const greaterEqual = binary("greater_equal");
export const logicalAnd = binary("logical_and");
export const logicalOr = binary("logical_or");
export const logicalXor = binary("logical_xor");
export const bitwiseAnd = binary("bitwise_and");
export const bitwiseOr = binary("bitwise_or");
export const bitwiseXor = binary("bitwise_xor");
export const leftShift = binary("left_shift");
export const rightShift = binary("right_shift");

export function astype(x: Tensor, dtype: DType, options: Out = {}): Tensor {
  return apply("astype", options, [], x, dtype);
}

export function where(condition: Tensor, a: Operand, b: Operand, options: Out = {}): Tensor {
  return apply("where", options, [], condition, a, b);
}

export function clip(x: Tensor, least: Operand, most: Operand, options: Out = {}): Tensor {
  return apply("clip", options, [], x, least, most);
}
