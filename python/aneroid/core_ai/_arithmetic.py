"""MIL's elementwise ops, reductions and norms, in Core AI's."""

import math
from collections.abc import Callable
from typing import Any

import coreai.authoring as ai
import numpy as np
from coreai.authoring import Value

from aneroid.core_ai import _formulas as f
from aneroid.core_ai._calls import Call, Emitter, numpy_dtype


def _unary(op: Callable[[Value], Value]) -> Emitter:
    return lambda c: op(c.x)


def _binary(op: Callable[[Value, Value], Value]) -> Emitter:
    return lambda c: op(c.x, c["y"])


def _with_epsilon(op: Callable[[Value], Value]) -> Emitter:
    return lambda c: op(f.add(c.x, c["epsilon"]) if c.known("epsilon") else c.x)


def _at_least(x: Value, y: Value) -> Value:
    # Not the negation of its opposite, which would be true of NaN.
    return ai.broadcasting_or(f.greater(x, y), f.equal(x, y))


def _sign(x: Value) -> Value:
    return f.sub(ai.cast(f.greater(x, 0), x.type.dtype), ai.cast(f.greater(0, x), x.type.dtype))


def _mod(x: Value, y: Value) -> Value:
    """Give the remainder the sign of `y`, as MIL does. Core AI's has that of `x`."""
    rest = ai.broadcasting_modulo(x, y)
    is_other_sign = f.greater(0, f.mul(_sign(rest), _sign(y)))
    return f.where(is_other_sign, f.add(rest, y), rest)


def _gelu(c: Call) -> Value:
    mode = c.known("mode", "EXACT")
    if mode == "SIGMOID_APPROXIMATION":
        return f.mul(c.x, ai.sigmoid(f.mul(c.x, 1.702)))
    return ai.gelu(c.x, approximate="none" if mode == "EXACT" else "tanh")


def _below_zero(other: Callable[[Call], Value]) -> Emitter:
    return lambda c: f.where(f.greater(c.x, 0), c.x, other(c))


def _reduction(op: Callable[[Value, Value], Value]) -> Emitter:
    def emit(c: Call) -> Value:
        result = op(c.x, f.vector(c.axes())) if c.axes() else c.x
        return result if c.known("keep_dims") else f.squeezed(result, *c.axes())

    return emit


def _largest(x: Value, axes: Value, least: float) -> Value:
    """Return what to divide by, so that squares stay within fp16."""
    return f.maximum(ai.reduce_max(ai.abs_(x), axes), least)


def _l2_norm(x: Value, axes: Value) -> Value:
    scale = f.minimum(_largest(x, axes, 2**-14), 2**15)
    scaled = f.div(x, scale)
    return f.mul(ai.sqrt(ai.reduce_sum(ai.mul(scaled, scaled), axes)), scale)


def _layer_norm(c: Call) -> Value:
    axes, root = f.vector(c.axes()), math.sqrt(c.known("epsilon", 1e-5))
    centred = f.sub(c.x, ai.reduce_mean(c.x, axes))
    scale = _largest(centred, axes, max(root, 2**-14))
    scaled, floor = f.div(centred, scale), f.div(root, scale)
    variance = ai.add(ai.reduce_mean(ai.mul(scaled, scaled), axes), ai.mul(floor, floor))
    result = f.mul(scaled, ai.rsqrt(variance))
    others = [axis for axis in range(f.rank_of(c.x)) if axis not in c.axes()]
    for name, op in (("gamma", f.mul), ("beta", f.add)):
        result = op(result, f.unsqueezed(c[name], *others)) if name in c else result
    return result


def _place_of_extreme(sign: int) -> Emitter:
    def emit(c: Call) -> Value:
        places = ai.argmax(c.x if sign > 0 else f.mul(c.x, -1), c.axis())
        places = ai.cast(places, numpy_dtype(c.result.dtype))
        return places if c.known("keep_dims") else f.squeezed(places, c.axis())

    return emit


def _order(c: Call) -> Value:
    return ai.cast(ai.argsort(c.x, c.axis(), not c.known("ascending"), True), np.int32)


def _topk(c: Call) -> list[Value]:
    count: Any = c.known("k") if c.declared("k").is_constant else f.reshaped(c["k"], [1])
    places = f.narrowed(_order(c), c.axis(), 0, count)
    results = [ai.gather_along_axis(c.x, places, c.axis())]
    if c.known("return_indices", True):
        results.append(ai.cast(places, numpy_dtype(c.known("output_indices_dtype", "int32"))))
    return results


def _cumsum(c: Call) -> Value:
    sums = ai.scan(c.x, np.array(c.axis(), np.uint32), np.array(bool(c.known("reverse"))))
    return ai.sub(sums, c.x) if c.known("exclusive") else sums


_SAME_NAME = "acos asin atan atanh cos cosh erf exp relu sigmoid silu sin sinh sqrt tan tanh"

EMITTERS: dict[str, Emitter] = {name: _unary(getattr(ai, name)) for name in _SAME_NAME.split()} | {
    "abs": _unary(ai.abs_),
    "cast": lambda c: ai.cast(c.x, numpy_dtype(c.result.dtype)),
    "ceil": lambda c: f.mul(f.floor_div(c.x, -1), -1),
    "clip": lambda c: f.minimum(f.maximum(c.x, c["alpha"]), c["beta"]),
    "elu": _below_zero(lambda c: f.mul(f.sub(ai.exp(f.minimum(c.x, 0)), 1), c["alpha"])),
    "exp2": lambda c: ai.broadcasting_pow(f.like(c.x, 2), c.x),
    "floor": lambda c: f.floor_div(c.x, 1),
    "gelu": _gelu,
    "identity": lambda c: c.x,
    "inverse": _with_epsilon(lambda x: f.div(1, x)),
    "leaky_relu": _below_zero(lambda c: f.mul(c.x, c["alpha"])),
    "log": _with_epsilon(ai.log),
    "logical_not": _unary(ai.not_),
    "relu6": lambda c: f.minimum(ai.relu(c.x), 6),
    "round": _unary(ai.round_),
    "rsqrt": _with_epsilon(ai.rsqrt),
    "sigmoid_hard": lambda c: f.minimum(ai.relu(f.add(f.mul(c.x, c["alpha"]), c["beta"])), 1),
    "sign": _unary(_sign),
    "square": lambda c: ai.mul(c.x, c.x),
    "add": _binary(f.add),
    "sub": _binary(f.sub),
    "mul": _binary(f.mul),
    "real_div": _binary(f.div),
    "floor_div": _binary(f.floor_div),
    "mod": _binary(_mod),
    "pow": _binary(ai.broadcasting_pow),
    "maximum": _binary(f.maximum),
    "minimum": _binary(f.minimum),
    "equal": _binary(f.equal),
    "not_equal": _binary(f.unequal),
    "greater": _binary(f.greater),
    "greater_equal": _binary(_at_least),
    "less": _binary(lambda x, y: f.greater(y, x)),
    "less_equal": _binary(lambda x, y: _at_least(y, x)),
    "logical_and": _binary(ai.broadcasting_and),
    "logical_or": _binary(ai.broadcasting_or),
    "logical_xor": _binary(ai.broadcasting_xor),
    "select": lambda c: f.where(c["cond"], c["a"], c["b"]),
    "reduce_sum": _reduction(ai.reduce_sum),
    "reduce_mean": _reduction(ai.reduce_mean),
    "reduce_max": _reduction(ai.reduce_max),
    "reduce_min": _reduction(ai.reduce_min),
    "reduce_prod": _reduction(ai.reduce_product),
    "reduce_l1_norm": _reduction(lambda x, axes: ai.reduce_sum(ai.abs_(x), axes)),
    "reduce_l2_norm": _reduction(_l2_norm),
    "reduce_argmax": _place_of_extreme(1),
    "reduce_argmin": _place_of_extreme(-1),
    "argsort": _order,
    "topk": _topk,
    "cumsum": _cumsum,
    "softmax": lambda c: ai.softmax(c.x, c.axis()),
    "layer_norm": _layer_norm,
}
