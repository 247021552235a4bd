"""Every eager operation. The C++ bindings and the Python and JavaScript functions come from here.

Each row names a function of `include/tilewright`, and gives its parameters and its documentation.
"""

from .kinds import (
    AXES,
    AXIS,
    BOOL,
    DTYPE,
    INTEGER,
    OPERAND,
    OPTIONAL_TENSOR,
    REAL,
    SHAPES,
    SIZES,
    TENSOR,
    TENSORS,
    TEXT,
    TRUTHY,
    Operation,
    Parameter,
    Place,
    choice,
    form,
    only_cpp,
    option,
)

X = Parameter("x", TENSOR)
WEIGHTS = Parameter("weights", TENSOR)
INDICES = Parameter("indices", TENSOR)
LAST_AXIS = Parameter("axis", INTEGER, -1)
ANY_AXIS = Parameter("axis", AXIS, None)
SOME_AXES = Parameter("axis", AXES, None)
KEEPDIMS = option("keepdims", TRUTHY, False)
SCALE = option("scale", OPTIONAL_TENSOR, None, Place.JS_OPTION)
BIAS = option("bias", OPTIONAL_TENSOR, None, Place.JS_OPTION)
FIRST_NORMALISED = option("axis", INTEGER, -1)
EPSILON = option("epsilon", REAL, 1e-5)
PADDING = option("padding", SIZES, 0)
DILATION = option("dilation", SIZES, 1)
GROUPS = option("groups", INTEGER, 1)
ACTIVATION = option(
    "activation",
    choice("Activation", "activation", "none", "relu", "sigmoid", "tanh", "gelu"),
    None,
)
INTERPOLATION = option(
    "mode", choice("Interpolation", "mode", "nearest", "linear", "cubic"), "linear"
)
PAIR = only_cpp("std::array<int64_t, 2>")

UNARY = form(X)
BINARY = form(Parameter("a", OPERAND), Parameter("b", OPERAND))
JOINING = form(Parameter("parts", TENSORS), Parameter("axis", INTEGER, 0))
SORTING = form(X, Parameter("axis", AXIS, -1), option("descending", BOOL, False))
REDUCTION = form(X, SOME_AXES, KEEPDIMS, arguments="$x, {$axis, $keepdims}")
NORM_ARGUMENTS = "$x, {$scale, $bias, $axis, $epsilon}"
CONVOLUTION = form(
    X,
    WEIGHTS,
    BIAS,
    option("stride", SIZES, 1),
    PADDING,
    DILATION,
    GROUPS,
    ACTIVATION,
    arguments="$x, $weights, {$bias, {$stride, $padding, $dilation}, $groups, $activation}",
)
POOL = form(
    X,
    Parameter("size", SIZES),
    option("stride", SIZES, ()),
    PADDING,
    DILATION,
    arguments="$x, $size, {$stride, $padding, $dilation}",
)

IN_PYTHON = ("python",)
IN_BOTH = ("python", "typescript")

ELEMENTWISE = [
    Operation("add", BINARY, "a + b."),
    Operation("subtract", BINARY, "a - b."),
    Operation("multiply", BINARY, "a * b."),
    Operation("divide", BINARY, "a / b. Integers give float64."),
    Operation("power", BINARY, "a ** b."),
    Operation("maximum", BINARY, "The larger of each pair. NaN wins."),
    Operation("minimum", BINARY, "The smaller of each pair. NaN wins."),
    Operation("remainder", BINARY, "a % b, with the sign of `b`."),
    Operation("floor_divide", BINARY, "a // b."),
    Operation("equal", BINARY.as_test, "a == b."),
    Operation("not_equal", BINARY.as_test, "a != b."),
    Operation("less", BINARY.as_test, "a < b."),
    Operation("less_equal", BINARY.as_test, "a <= b."),
    Operation("greater", BINARY.as_test, "a > b."),
    Operation("greater_equal", BINARY.as_test, "a >= b."),
    Operation("logical_and", BINARY.as_test, "Whether both are true."),
    Operation("logical_or", BINARY.as_test, "Whether either is true."),
    Operation("logical_xor", BINARY.as_test, "Whether just one is true."),
    Operation("bitwise_and", BINARY.as_test, "a & b."),
    Operation("bitwise_or", BINARY.as_test, "a | b."),
    Operation("bitwise_xor", BINARY.as_test, "a ^ b."),
    Operation("left_shift", BINARY, "a << b."),
    Operation("right_shift", BINARY, "a >> b."),
    Operation("negative", UNARY, "-x."),
    Operation("abs", UNARY, "The magnitude of each element."),
    Operation("sqrt", UNARY, "The square root of each element."),
    Operation("exp", UNARY, "e to the power of each element."),
    Operation("log", UNARY, "The natural logarithm of each element."),
    Operation("tanh", UNARY, "The hyperbolic tangent of each element."),
    Operation("sin", UNARY, "The sine."),
    Operation("cos", UNARY, "The cosine."),
    Operation("tan", UNARY, "The tangent."),
    Operation("arcsin", UNARY, "The inverse sine."),
    Operation("arccos", UNARY, "The inverse cosine."),
    Operation("arctan", UNARY, "The inverse tangent."),
    Operation("sinh", UNARY, "The hyperbolic sine."),
    Operation("cosh", UNARY, "The hyperbolic cosine."),
    Operation("arcsinh", UNARY, "The inverse hyperbolic sine."),
    Operation("arccosh", UNARY, "The inverse hyperbolic cosine."),
    Operation("arctanh", UNARY, "The inverse hyperbolic tangent."),
    Operation("log1p", UNARY, "log(1 + x), accurate near zero."),
    Operation("expm1", UNARY, "exp(x) - 1, accurate near zero."),
    Operation("sigmoid", UNARY, "1 / (1 + exp(-x))."),
    Operation("erf", UNARY, "The error function."),
    Operation("floor", UNARY, "Rounds down."),
    Operation("ceil", UNARY, "Rounds up."),
    Operation("round", UNARY, "Rounds to a whole number, and halves to the even one."),
    Operation("sign", UNARY, "-1, 0 or 1."),
    Operation("isnan", UNARY.as_test, "Whether each element is NaN."),
    Operation("isinf", UNARY.as_test, "Whether each element is infinite."),
    Operation("isfinite", UNARY.as_test, "Whether each element is neither infinite nor NaN."),
    Operation("invert", UNARY.as_test, "~x."),
    Operation("logical_not", UNARY.as_test, "Whether each element is zero."),
    Operation("relu", UNARY, "maximum(x, 0)."),
    Operation("gelu", UNARY, "x times the normal distribution's function at x."),
    Operation(
        "astype", form(X, Parameter("dtype", DTYPE)), "`x` converted to another element type."
    ),
    Operation(
        "where",
        form(Parameter("condition", TENSOR), *BINARY.parameters),
        "`a` where the condition holds, and `b` elsewhere.",
    ),
    Operation(
        "clip",
        form(X, Parameter("least", OPERAND), Parameter("most", OPERAND)),
        "`x`, kept between the bounds.",
        written_out=IN_PYTHON,
    ),
]

INDEXING = [
    Operation(
        "transpose",
        form(X, Parameter("axes", AXES, None)),
        "Axis i of the result is axis `axes[i]` of `x`. Without `axes`, their order is reversed.",
    ),
    Operation(
        "transpose_regions",
        form(X, Parameter("axes", SIZES), Parameter("begins", SHAPES), Parameter("sizes", SHAPES)),
        """Transposes a region of each sample of a batch to the origin of its slot in the result.

        `axes`, `begins[i]` and `sizes[i]` leave out the batch axis, and the last two follow the
        axes of `x`. The rest of a new result is zero. The rest of `out` is untouched, and its slots
        may have any shape that the regions fit in.""",
    ),
    Operation(
        "reshape",
        form(X, Parameter("shape", SIZES)),
        "The same elements in another shape. One size may be -1, to take what remains.",
    ),
    Operation(
        "broadcast_to",
        form(X, Parameter("shape", SIZES)),
        "`x`, repeated along its missing axes and those of size 1.",
    ),
    Operation(
        "expand_dims",
        form(X, Parameter("axis", SIZES)),
        "With new axes of size 1 at these places in the result.",
    ),
    Operation(
        "tile", form(X, Parameter("reps", SIZES)), "Repeats the whole of each of the last axes."
    ),
    Operation("squeeze", form(X, SOME_AXES), "Without these axes of size 1, or all of them."),
    Operation("flip", form(X, SOME_AXES), "Reverses these axes, or all of them."),
    Operation("concatenate", JOINING, "Joins tensors along an axis that they have."),
    Operation("stack", JOINING, "Joins tensors along a new axis."),
    Operation(
        "take",
        form(X, INDICES, ANY_AXIS),
        "The slices at these indices of an axis, or of all the elements in a row.",
    ),
    Operation(
        "take_along_axis",
        form(X, INDICES, LAST_AXIS),
        "From each row along `axis`, the elements at that row's indices.",
    ),
    Operation(
        "scatter_along_axis",
        form(X, INDICES, Parameter("values", OPERAND), LAST_AXIS),
        "NumPy's `put_along_axis`, on a copy. Of several values for one place, the last wins.",
    ),
    Operation("sort", SORTING, "The elements in order. NaN is the largest."),
    Operation(
        "argsort", SORTING, "The indices that would sort `x`. Equal elements keep their order."
    ),
    Operation(
        "argmax", form(X, ANY_AXIS, KEEPDIMS), "The index of the first largest element. NaN wins."
    ),
    Operation(
        "argmin", form(X, ANY_AXIS, KEEPDIMS), "The index of the first smallest element. NaN wins."
    ),
    Operation("cumsum", form(X, ANY_AXIS), "Running sums."),
    Operation("cumprod", form(X, ANY_AXIS), "Running products."),
    Operation("argwhere", UNARY, written_out=IN_BOTH),
    Operation("unique", UNARY, written_out=IN_BOTH),
    Operation(
        "full",
        form(
            Parameter("shape", SIZES),
            Parameter("value", OPERAND),
            Parameter("dtype", DTYPE),
            Parameter("device", only_cpp("const Device&")),
            has_out=False,
        ),
        written_out=IN_BOTH,
    ),
    Operation(
        "slice",
        form(X, Parameter("ranges", only_cpp("const Ranges&", "slices_of({})"))),
        written_out=IN_BOTH,
    ),
    Operation(
        "pad",
        form(
            X,
            Parameter("before", SIZES),
            Parameter("after", SIZES),
            Parameter("mode", only_cpp("int", "static_cast<PadMode>({})")),
            Parameter("value", OPERAND),
            arguments="$x, {$before, $after, $mode, $value}",
        ),
        written_out=IN_BOTH,
    ),
]

LAYERS = [
    Operation("sum", REDUCTION, "The sum along one axis, several, or all of them."),
    Operation("prod", REDUCTION, "The product along one axis, several, or all of them."),
    Operation("mean", REDUCTION, "The mean along one axis, several, or all of them."),
    Operation("max", REDUCTION, "The largest element along one axis, several, or all of them."),
    Operation("min", REDUCTION, "The smallest element along one axis, several, or all of them."),
    Operation("any", REDUCTION.as_test, "Whether any element is true."),
    Operation("all", REDUCTION.as_test, "Whether every element is true."),
    Operation(
        "var", REDUCTION, "The mean square of the distance from the mean.", js_name="variance"
    ),
    Operation("std", REDUCTION, "The root of `var`.", cpp_name="stddev"),
    Operation("softmax", form(X, LAST_AXIS), "Exponentials, scaled to sum to 1 along `axis`."),
    Operation("log_softmax", form(X, LAST_AXIS), "The logarithm of `softmax`."),
    Operation(
        "layer_norm",
        form(X, SCALE, BIAS, FIRST_NORMALISED, EPSILON, arguments=NORM_ARGUMENTS),
        "Normalises `axis` and those after it to mean 0 and variance 1, then scales and shifts.",
    ),
    Operation(
        "rms_norm",
        form(
            X,
            SCALE,
            option("bias", OPTIONAL_TENSOR, None, Place.JS_ONLY),
            FIRST_NORMALISED,
            EPSILON,
            arguments=NORM_ARGUMENTS,
        ),
        "Divides `axis` and those after it by the root of their mean square, then scales.",
    ),
    Operation(
        "group_norm",
        form(
            X,
            Parameter("groups", INTEGER),
            SCALE,
            BIAS,
            EPSILON,
            arguments="$x, $groups, {$scale, $bias, 0, $epsilon}",
        ),
        "Normalises each group of channels of [batch, channels, ...], then scales and shifts each.",
    ),
    Operation(
        "matmul",
        form(
            Parameter("a", TENSOR),
            Parameter("b", TENSOR),
            option("bias", OPTIONAL_TENSOR, None),
            ACTIVATION,
            arguments="$a, $b, {$bias, $activation}",
        ),
        'a @ b. The bias, and then "relu", "sigmoid", "tanh" or "gelu", apply in the same kernel.',
    ),
    Operation(
        "einsum",
        form(Parameter("equation", TEXT), Parameter("operands", TENSORS)),
        "An Einstein sum. The operands are contracted from left to right.",
        written_out=IN_PYTHON,
    ),
    Operation(
        "conv",
        CONVOLUTION,
        """Convolves [batch, channels, 1 to 3 axes] with [outputs, channels / groups, size...].

        `padding` may also list the amounts before each axis and then those after.""",
    ),
    Operation(
        "conv_transpose",
        CONVOLUTION,
        "The gradient of `conv`, with weights of [channels, outputs / groups, size...].",
    ),
    Operation(
        "max_pool",
        POOL,
        "The largest of each window of [batch, channels, 1 to 3 axes]. They abut by default.",
    ),
    Operation(
        "avg_pool", POOL, "As `max_pool`, the mean of each window. The padding does not count."
    ),
    Operation(
        "resize",
        form(
            X,
            Parameter("sizes", SIZES),
            INTERPOLATION,
            option("align_corners", BOOL, False),
            option("antialias", BOOL, False),
            arguments="$x, $sizes, {$mode, $align_corners, $antialias}",
        ),
        'Gives the last axes these sizes, by "nearest", "linear" or "cubic". Integers are rounded.',
    ),
    Operation(
        "conv2d",
        form(
            X,
            WEIGHTS,
            BIAS,
            Parameter("stride", PAIR),
            Parameter("padding", only_cpp("std::array<int64_t, 4>")),
            Parameter("dilation", PAIR),
            GROUPS,
            ACTIVATION,
            arguments="$x, $weights, {$bias, $stride, $padding, $dilation, $groups, $activation}",
        ),
        written_out=IN_BOTH,
    ),
]

OPERATIONS = [*ELEMENTWISE, *INDEXING, *LAYERS]

# Python's public function calls the derived one, and adds the array API standard's arguments.
WRAPPED_IN_PYTHON = ("argsort", "astype", "prod", "reshape", "sort", "std", "sum", "var")
