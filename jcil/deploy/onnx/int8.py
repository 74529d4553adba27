"""Rules that keep a network's weights as bytes. They need no images to calibrate on."""

from functools import partial
from typing import Any

import numpy as np

from jcil.deploy.onnx import primitives
from jcil.deploy.onnx.graph import Graph, Value
from jcil.ops.products import quantised


def _dot(g: Graph, eqn: Any, x: Value, y: Value) -> Value:
    is_dense = not isinstance(y, str) and not eqn.params["dimension_numbers"][1][0]
    return primitives.dot(g, eqn, x, y, partial(_int8_matmul, g) if is_dense else None)


def _int8_matmul(g: Graph, x: Value, kernel: Any) -> Value:
    """Each row of x has a step of its own, so no image's answer depends on the others in its batch."""
    weights, middle = quantised(kernel), np.array(128, np.uint8)
    largest = g.op("Max", g.op("ReduceMax", g.op("Abs", x), g.lengths([1])), np.array(1e-30, np.float32))
    step = g.op("Div", largest, np.array(127, np.float32))
    rows = g.op("QuantizeLinear", g.op("Div", x, step), np.array(1, np.float32), middle)
    product = g.cast(g.op("MatMulInteger", rows, weights["kernel"], middle), np.float32)
    return g.op("Mul", g.op("Mul", product, weights["steps"]), step)


def _convolution(g: Graph, eqn: Any, x: Value, kernel: Value) -> Value:
    """Only its storage shrinks: without calibration, runtimes convolve bytes more slowly than floats."""

    def stored(kernel: np.ndarray) -> Value:
        weights = quantised(kernel.reshape(len(kernel), -1).T)
        whole = g.cast(weights["kernel"].T.reshape(kernel.shape), np.float32)
        return g.op("Mul", whole, weights["steps"].reshape(-1, *[1] * (kernel.ndim - 1)))

    return primitives.convolution(g, eqn, x, kernel, None if isinstance(kernel, str) else stored)


RULES = primitives.RULES | {"dot_general": _dot, "conv_general_dilated": _convolution}
