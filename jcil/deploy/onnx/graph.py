"""An ONNX graph under construction."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper

# The name of what a node computes, or else a constant. A constant is stored only if a node uses it.
Value = str | np.ndarray
_OPSET, _IR_VERSION = 18, 8
_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul"}


class Graph:
    """It has one input, whose symbolic lengths are those that any other shape is made of."""

    def __init__(self, name: str, given: jax.ShapeDtypeStruct) -> None:
        self._input = _declared(name, given)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple, onnx.TensorProto] = {}
        self._lengths: dict[str, Value] = {
            str(length): self.op("Shape", name, start=axis, end=axis + 1) for axis, length in enumerate(given.shape)
        }

    def op(self, kind: str, /, *inputs: Value, **attributes: Any) -> str:
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [*map(self._name, inputs)], [name], name, **attributes))
        return name

    def ops(self, count: int, kind: str, /, *inputs: Value, **attributes: Any) -> list[str]:
        """An operator that has that many outputs."""
        first, node = self.op(kind, *inputs, **attributes), self._nodes[-1]
        node.output.extend(f"{first}_{index}" for index in range(1, count))
        return list(node.output)

    def cast(self, x: Value, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def lengths(self, lengths: Sequence[Any]) -> Value:
        """An int64 vector of numbers that may be symbolic."""
        if not any(map(jax.export.is_symbolic_dim, lengths)):
            return np.array(lengths, np.int64)
        return self.op("Concat", *(self._length(ast.parse(str(each), mode="eval").body) for each in lengths), axis=0)

    def reshape(self, x: Value, shape: Sequence[Any]) -> str:
        if sum(is_open := [*map(jax.export.is_symbolic_dim, shape)]) == 1:
            shape = [-1 if each else length for each, length in zip(is_open, shape, strict=True)]
        return self.op("Reshape", x, self.lengths(shape))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.op("Transpose", x, perm=[*map(int, order)]) if isinstance(x, str) else x.transpose(order)

    def finished(self, outputs: Mapping[str, tuple[Value, Any]]) -> onnx.ModelProto:
        """Without what does not lead to these named values and types."""
        ends = [helper.make_node("Identity", [self._name(x)], [name], name) for name, (x, _) in outputs.items()]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        declared = [_declared(name, kind) for name, (_, kind) in outputs.items()]
        constants = [each for each in self._constants.values() if each.name in needed]
        graph = helper.make_graph(nodes[::-1], "jcil", [self._input], declared, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)

    def _name(self, x: Value) -> str:
        if isinstance(x, str):
            return x
        if (key := (x.dtype, x.shape, x.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(np.asarray(x), f"constant_{len(self._constants)}")
        return self._constants[key].name

    def _length(self, term: ast.expr) -> Value:
        if isinstance(term, ast.Constant):
            return np.array([term.value], np.int64)
        if (text := ast.unparse(term)) not in self._lengths:
            if not (isinstance(term, ast.BinOp) and type(term.op) in _ARITHMETIC):
                raise NotImplementedError(f"a length of {text}")
            self._lengths[text] = self.op(_ARITHMETIC[type(term.op)], self._length(term.left), self._length(term.right))
        return self._lengths[text]


def _declared(name: str, kind: Any) -> onnx.ValueInfoProto:
    shape = [str(length) if jax.export.is_symbolic_dim(length) else length for length in kind.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind.dtype), shape)
