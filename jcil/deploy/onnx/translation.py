"""From a traced JAX function to an ONNX graph, with all that does not depend on its input computed beforehand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal

from jcil.deploy.onnx import int8, primitives
from jcil.deploy.onnx.graph import Graph, Value
from jcil.errors import UserError

# Primitives that only call a function, and the parameter that holds it.
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"}
_CALLS |= dict.fromkeys(["closed_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr")


def translate(
    function: Callable[[jax.Array], Mapping[str, jax.Array]],
    name: str,
    given: jax.ShapeDtypeStruct,
    outputs: Sequence[str],
    int8_scope: str | None = None,
) -> onnx.ModelProto:
    """Those outputs of a function of one named input. Weights within the `jax.named_scope` given become bytes."""
    graph = Graph(name, given)

    def run(traced: Any, inputs: Sequence[Value], is_int8: bool) -> list[Value]:
        program, constants = getattr(traced, "jaxpr", traced), map(np.asarray, getattr(traced, "consts", ()))
        known = dict(zip([*program.constvars, *program.invars], [*constants, *inputs], strict=True))

        def read(variable: Any) -> Value:
            dtype = variable.aval.dtype
            return np.asarray(variable.val, dtype) if isinstance(variable, Literal) else known[variable]

        for eqn in program.eqns:
            arguments = [*map(read, eqn.invars)]
            is_within = is_int8 or int8_scope in str(eqn.source_info.name_stack).split("/")
            if eqn.primitive.name in _CALLS:
                results = run(eqn.params[_CALLS[eqn.primitive.name]], arguments, is_within)
            else:
                results = _applied(graph, eqn, arguments, int8.RULES if is_within else primitives.RULES)
            known.update(zip(eqn.outvars, results, strict=True))
        return [*map(read, program.outvars)]

    traced = jax.make_jaxpr(lambda x: [*map(function(x).__getitem__, outputs)])(given)
    try:
        values = run(traced, [name], False)
    except NotImplementedError as error:
        raise UserError(f"This model uses {error}, which jcil cannot write in ONNX. Export it as StableHLO.") from None
    return graph.finished(dict(zip(outputs, zip(values, traced.out_avals, strict=True), strict=True)))


def _applied(graph: Graph, eqn: Any, arguments: list[Value], rules: Mapping[str, primitives.Rule]) -> list[Value]:
    lengths = [eqn.params.get("dim"), *(length for each in eqn.outvars for length in each.aval.shape)]
    if not any(isinstance(each, str) for each in arguments) and not any(map(jax.export.is_symbolic_dim, lengths)):
        results = jax.tree.map(np.asarray, eqn.primitive.bind(*arguments, **eqn.params))
    elif eqn.primitive.name in rules:
        results = rules[eqn.primitive.name](graph, eqn, *arguments)
    else:
        raise NotImplementedError(eqn.primitive.name)
    return results if eqn.primitive.multiple_results else [results]
