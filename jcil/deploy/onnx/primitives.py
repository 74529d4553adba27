"""JAX's primitives in ONNX's operators. A rule raises `NotImplementedError` for a form that it does not cover."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from jax import lax

from jcil.deploy.onnx.graph import Graph, Value

# It is called as `rule(graph, equation, *inputs)`.
Rule = Callable[..., Any]
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _require(condition: object, eqn: Any) -> None:
    if not condition:
        raise NotImplementedError(f"this form of {eqn.primitive.name}")


def _shape(variable: Any) -> tuple:
    return variable.aval.shape


def _number(value: float, eqn: Any) -> np.ndarray:
    return np.array(value, eqn.invars[0].aval.dtype)


def _same(kind: str, g: Graph, eqn: Any, *inputs: Value) -> Value:
    return g.op(kind, *inputs)


def _reduce(kind: str, g: Graph, eqn: Any, x: Value) -> Value:
    return g.op(kind, x, g.lengths(eqn.params["axes"]), keepdims=0, noop_with_empty_axes=1)


def _arg(kind: str, g: Graph, eqn: Any, x: Value) -> Value:
    return g.cast(g.op(kind, x, axis=eqn.params["axes"][0], keepdims=0), eqn.params["index_dtype"])


def _top_k(g: Graph, eqn: Any, x: Value) -> list[Value]:
    values, places = g.ops(2, "TopK", x, g.lengths([eqn.params["k"]]), axis=eqn.params["axis"])
    return [values, g.cast(places, np.int32)]


def _reshape(g: Graph, eqn: Any, x: Value) -> Value:
    return g.reshape(g.transpose(x, eqn.params.get("dimensions") or ()), _shape(eqn.outvars[0]))


def _broadcast(g: Graph, eqn: Any, x: Value) -> Value:
    shape, old = (
        _shape(eqn.outvars[0]),
        dict(zip(eqn.params["broadcast_dimensions"], _shape(eqn.invars[0]), strict=True)),
    )
    if added := [axis for axis in range(len(shape)) if axis not in old]:
        x = g.op("Unsqueeze", x, g.lengths(added))
    return (
        x
        if all(old.get(axis, 1) == length for axis, length in enumerate(shape))
        else g.op("Expand", x, g.lengths(shape))
    )


def _iota(g: Graph, eqn: Any) -> Value:
    shape, axis = eqn.params["shape"], eqn.params["dimension"]
    count = g.op("Range", np.array(0, np.int64), g.op("Squeeze", g.lengths([shape[axis]])), np.array(1, np.int64))
    along = g.reshape(g.cast(count, eqn.params["dtype"]), [shape[axis], *[1] * (len(shape) - axis - 1)])
    return g.op("Expand", along, g.lengths(shape))


def _select(g: Graph, eqn: Any, which: Value, *cases: Value) -> Value:
    _require(eqn.invars[0].aval.dtype == bool, eqn)
    if eqn.outvars[0].aval.dtype == bool:  # ONNX Runtime has no such `Where`.
        return g.op("Or", g.op("And", which, cases[1]), g.op("And", g.op("Not", which), cases[0]))
    return g.op("Where", which, cases[1], cases[0])


def _integer_pow(g: Graph, eqn: Any, x: Value) -> Value:
    product = reduce(partial(g.op, "Mul"), [x] * abs(eqn.params["y"]))
    return product if eqn.params["y"] > 0 else g.op("Reciprocal", product)


def _round(g: Graph, eqn: Any, x: Value) -> Value:
    _require(eqn.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN, eqn)
    return g.op("Round", x)


def _slice(g: Graph, eqn: Any, x: Value) -> Value:
    starts, limits, strides = (eqn.params[name] for name in ("start_indices", "limit_indices", "strides"))
    return g.op("Slice", x, *map(g.lengths, (starts, limits, range(len(starts)), strides or [1] * len(starts))))


def _window(g: Graph, x: Value, starts: Value, axes: Any, sizes: Any) -> Value:
    starts = g.cast(starts, np.int64)
    return g.op("Slice", x, starts, g.op("Add", starts, g.lengths(sizes)), g.lengths(axes))


def _dynamic_slice(g: Graph, eqn: Any, x: Value, *starts: Value) -> Value:
    vector = g.op("Concat", *(g.reshape(start, [1]) for start in starts), axis=0)
    return _window(g, x, vector, range(len(starts)), eqn.params["slice_sizes"])


def _split(g: Graph, eqn: Any, x: Value) -> list[Value]:
    axis, ends = eqn.params["axis"], np.cumsum([0, *eqn.params["sizes"]])[:, None]
    return [g.op("Slice", x, *map(g.lengths, (*pair, [axis]))) for pair in pairwise(ends)]


def _reverse(g: Graph, eqn: Any, x: Value) -> Value:
    count = len(axes := eqn.params["dimensions"])
    return g.op("Slice", x, *map(g.lengths, ([-1] * count, [-(2**62)] * count, axes, [-1] * count)))


def _pad(g: Graph, eqn: Any, x: Value, fill: Value) -> Value:
    before, after, between = zip(*eqn.params["padding_config"], strict=True)
    _require(not any(between), eqn)
    return g.op("Pad", x, g.lengths(before + after), fill)


def _gather(g: Graph, eqn: Any, x: Value, indices: Value) -> Value:
    """One window, which is what slicing a symbolic shape gives, or else whole slices along one axis."""
    numbers, sizes, places = eqn.params["dimension_numbers"], eqn.params["slice_sizes"], _shape(eqn.invars[1])[:-1]
    axes, shape = numbers.start_index_map, _shape(eqn.invars[0])
    _require(all(size == shape[axis] for axis, size in enumerate(sizes) if axis not in axes), eqn)
    if not places:
        return g.reshape(_window(g, x, indices, axes, [sizes[axis] for axis in axes]), _shape(eqn.outvars[0]))
    in_place = tuple(axis for axis in range(len(shape) - 1 + len(places)) if not 0 <= axis - axes[0] < len(places))
    _require(len(axes) == 1 and numbers.collapsed_slice_dims == axes and numbers.offset_dims == in_place, eqn)
    return g.op("Gather", x, g.reshape(indices, places), axis=axes[0])


def _stack(g: Graph, eqn: Any, *parts: Value) -> Value:
    axis = eqn.params["axis"]
    return g.op("Concat", *(g.op("Unsqueeze", part, g.lengths([axis])) for part in parts), axis=axis)


def _unstack(g: Graph, eqn: Any, x: Value) -> list[Value]:
    return [g.op("Gather", x, np.array(index), axis=eqn.params["axis"]) for index in range(len(eqn.outvars))]


def dot(g: Graph, eqn: Any, x: Value, y: Value, multiply: Callable[[Value, Value], Value] | None = None) -> Value:
    """As a product of two matrices, or of two stacks of them."""
    summed, stacked = eqn.params["dimension_numbers"]

    def matrices(operand: Value, side: int) -> Value:
        shape = _shape(eqn.invars[side])
        free = [axis for axis in range(len(shape)) if axis not in (*summed[side], *stacked[side])]
        groups = [*[stacked[side]] * bool(stacked[side]), *((summed[side], free) if side else (free, summed[side]))]
        operand = g.transpose(operand, [axis for group in groups for axis in group])
        if all(len(group) == 1 for group in groups):
            return operand
        merged = [math.prod(shape[axis] for axis in group) for group in groups]
        return g.reshape(operand, merged) if isinstance(operand, str) else operand.reshape(merged)

    product = (multiply or partial(g.op, "MatMul"))(matrices(x, 0), matrices(y, 1))
    return g.reshape(product, _shape(eqn.outvars[0]))


def convolution(g: Graph, eqn: Any, x: Value, kernel: Value, stored: Callable[[Any], Value] | None = None) -> Value:
    params, numbers = eqn.params, eqn.params["dimension_numbers"]
    _require({*params["lhs_dilation"], params["batch_group_count"]} == {1}, eqn)
    kernel = g.transpose(kernel, numbers.rhs_spec)
    result = g.op(
        "Conv",
        g.transpose(x, numbers.lhs_spec),
        stored(kernel) if stored else kernel,
        strides=params["window_strides"],
        pads=_pads(params["padding"]),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return g.transpose(result, np.argsort(numbers.out_spec).tolist())


def _pool(is_max: bool, g: Graph, eqn: Any, x: Value) -> Value:
    params, window = eqn.params, eqn.params["window_dimensions"]
    _require(
        len(window) == 4 and {window[0], window[3], *params["base_dilation"], *params["window_dilation"]} == {1}, eqn
    )
    options = {
        "kernel_shape": window[1:3],
        "strides": params["window_strides"][1:3],
        "pads": _pads(params["padding"][1:3]),
    }
    x = g.transpose(x, _TO_CHANNELS_FIRST)
    if is_max:
        return g.transpose(g.op("MaxPool", x, **options), _TO_CHANNELS_LAST)
    mean = g.transpose(g.op("AveragePool", x, count_include_pad=1, **options), _TO_CHANNELS_LAST)
    return g.op("Mul", mean, _number(math.prod(window), eqn))


def _pads(padding: Any) -> list[int]:
    return np.transpose(padding).ravel().tolist()


_ALIKE = "abs add and ceil cos div erf exp floor log max min mul neg not or pow sign sin sqrt sub tanh"
_RENAMED = {
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
    "logistic": "Sigmoid",
}

RULES: dict[str, Rule] = {
    **{name: partial(_same, name.title()) for name in _ALIKE.split()},
    **{name: partial(_same, kind) for name, kind in _RENAMED.items()},
    **{f"reduce_{name}": partial(_reduce, f"Reduce{name.title()}") for name in ("sum", "max", "min")},
    **{f"arg{name}": partial(_arg, f"Arg{name.title()}") for name in ("max", "min")},
    **dict.fromkeys(["copy", "stop_gradient", "sharding_constraint"], lambda g, eqn, x: x),
    "broadcast_in_dim": _broadcast,
    "clamp": lambda g, eqn, least, x, most: g.op("Min", g.op("Max", x, least), most),
    "concatenate": lambda g, eqn, *parts: g.op("Concat", *parts, axis=eqn.params["dimension"]),
    "conv_general_dilated": convolution,
    "convert_element_type": lambda g, eqn, x: g.cast(x, eqn.params["new_dtype"]),
    "dim_as_value": lambda g, eqn: g.cast(g.op("Squeeze", g.lengths([eqn.params["dim"]])), eqn.outvars[0].aval.dtype),
    "dot_general": dot,
    "dynamic_slice": _dynamic_slice,
    "erfc": lambda g, eqn, x: g.op("Sub", _number(1, eqn), g.op("Erf", x)),
    "expm1": lambda g, eqn, x: g.op("Sub", g.op("Exp", x), _number(1, eqn)),
    "gather": _gather,
    "integer_pow": _integer_pow,
    "iota": _iota,
    "log1p": lambda g, eqn, x: g.op("Log", g.op("Add", x, _number(1, eqn))),
    "ne": lambda g, eqn, x, y: g.op("Not", g.op("Equal", x, y)),
    "pad": _pad,
    "reduce_window_max": partial(_pool, True),
    "reduce_window_sum": partial(_pool, False),
    "rem": lambda g, eqn, x, y: g.op("Mod", x, y, fmod=1),
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "rsqrt": lambda g, eqn, x: g.op("Reciprocal", g.op("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda g, eqn, x: g.op("Mul", x, x),
    "squeeze": lambda g, eqn, x: g.op("Squeeze", x, g.lengths(eqn.params["dimensions"])),
    "stack": _stack,
    "top_k": _top_k,
    "transpose": lambda g, eqn, x: g.transpose(x, eqn.params["permutation"]),
    "unstack": _unstack,
}
