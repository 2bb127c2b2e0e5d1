"""MIL's ops that move or make data, and its control flow, in Core AI's."""

from typing import Any

import coreai.authoring as ai
import numpy as np
from coreai.authoring import Value

from aneroid import _core
from aneroid.core_ai import _formulas as f
from aneroid.core_ai import _unversioned
from aneroid.core_ai._calls import Call, Emitter, numpy_dtype
from aneroid.core_ai._formulas import Size


def _from_front(place: Size, length: Size) -> Size:
    """Return a bound of a slice, which may count from the end or lie past it, within the axis."""
    if isinstance(place, int) and isinstance(length, int):
        return min(max(place + length if place < 0 else place, 0), length)
    if isinstance(place, int) and place in {0, f.END}:
        return place
    at, most = f.vector([place]), f.vector([length])
    return f.minimum(f.maximum(f.where(f.greater(0, at), ai.add(at, most), at), 0), most)


def _bounds(c: Call) -> list[Value]:
    """Return the begins, ends and strides of a slice. Aneroid's steps are always positive."""
    lengths = f.sizes_of(c.x)
    unmasked = [False] * len(lengths)
    begins, ends = list(c.sizes("begin")), list(c.sizes("end"))
    for axis, length in enumerate(lengths):
        begins[axis] = (
            0 if c.known("begin_mask", unmasked)[axis] else _from_front(begins[axis], length)
        )
        ends[axis] = (
            f.END if c.known("end_mask", unmasked)[axis] else _from_front(ends[axis], length)
        )
        if c.known("squeeze_mask", unmasked)[axis]:
            ends[axis] = f.plus(begins[axis], 1)
    return [f.vector(begins), f.vector(ends), f.vector(c.known("stride", [1] * len(lengths)))]


def _dropped(c: Call) -> list[int]:
    return [axis for axis, drops in enumerate(c.known("squeeze_mask", [])) if drops]


def _slice_by_size(c: Call) -> Value:
    begins = list(map(_from_front, c.sizes("begin"), f.sizes_of(c.x)))
    ends = [
        f.END if isinstance(size, int) and size < 0 else f.plus(begin, size)
        for begin, size in zip(begins, c.sizes("size"), strict=True)
    ]
    return ai.slice_(c.x, f.vector(begins), f.vector(ends), f.vector([1] * len(ends)))


def _squeeze(c: Call) -> Value:
    return f.squeezed(c.x, *(axis for axis in c.axes() if c.declared("x").shape[axis] in {1, -1}))


def _indices(c: Call) -> Value:
    return ai.cast(c["indices"], np.int32)


def _gather(c: Call) -> Value:
    axis, count = c.axis(), len(c.declared("indices").shape)
    rows = ai.gather_nd(f.moved(c.x, axis, 0), f.unsqueezed(_indices(c), -1))
    before = range(count, count + axis)
    return f.permuted(rows, [*before, *range(count), *range(count + axis, f.rank_of(rows))])


def _scattered(c: Call, places: Value, updates: Value) -> Value:
    data = c["data"]
    mode = c.known("mode", "add")
    return ai.scatter_along_axis(
        data.type, data, places, updates, c.axis("data"), scatter_mode=mode
    )


def _scatter(c: Call) -> Value:
    places = f.along(_indices(c), c.axis("data"), f.rank_of(c["data"]))
    whole = f.unsigned(f.sizes_of(c["updates"]))
    return _scattered(c, ai.broadcast_to(places, whole), c["updates"])


def _pixel_shuffle(c: Call) -> Value:
    factor = c.known("upscale_factor")
    batch, _, height, width = f.sizes_of(c.x)
    parts = f.reshaped(c.x, [-1, factor, factor, height, width])
    sizes = [batch, c.result.shape[1], f.times(height, factor), f.times(width, factor)]
    return f.reshaped(f.permuted(parts, [0, 3, 1, 4, 2]), sizes)


def _range(c: Call) -> Value:
    return ai.range_(*(f.reshaped(c[name], []) for name in ("start", "end", "step")))


def _body(c: Call, block: _core.MilBlock) -> _unversioned.Body:
    return lambda values: c.scope.run(block, dict(zip(block.inputs, values, strict=True)))


def _cond(c: Call) -> list[Value]:
    results = [c.scope.values[number] for number in c.op.outputs]
    types: list[Any] = [ai.TensorType(own.shape, numpy_dtype(own.dtype)) for own in results]
    bodies = [_body(c, block) for block in c.op.blocks]
    return _unversioned.branch(f.reshaped(c["pred"], []), types, bodies)


def _while_loop(c: Call) -> list[Value]:
    test, body = (_body(c, block) for block in c.op.blocks)
    return _unversioned.loop(c.each("loop_vars"), lambda own: [f.reshaped(test(own)[0], [])], body)


EMITTERS: dict[str, Emitter] = {
    "reshape": lambda c: f.reshaped(c.x, c.sizes("shape")),
    "expand_dims": lambda c: f.unsqueezed(c.x, *c.known("axes")),
    "squeeze": _squeeze,
    "transpose": lambda c: f.permuted(c.x, [axis % f.rank_of(c.x) for axis in c.known("perm")]),
    "reverse": lambda c: ai.reverse(c.x, f.vector(c.axes())),
    "tile": lambda c: ai.tile(c.x, f.unsigned(c.sizes("reps"))),
    "concat": lambda c: ai.concat(c.axis("values"), c.each("values")),
    "pad": lambda c: f.padded(c.x, c.sizes("pad"), c.known("constant_val", 0), c.known("mode")),
    "slice_by_index": lambda c: f.squeezed(ai.slice_(c.x, *_bounds(c)), *_dropped(c)),
    "slice_by_size": _slice_by_size,
    "slice_update": lambda c: ai.slice_update(
        c.x, *_bounds(c), f.unsqueezed(c["update"], *_dropped(c))
    ),
    "gather": _gather,
    "gather_along_axis": lambda c: ai.gather_along_axis(c.x, _indices(c), c.axis()),
    "gather_nd": lambda c: ai.gather_nd(c.x, _indices(c)),
    "scatter": _scatter,
    "scatter_along_axis": lambda c: _scattered(c, _indices(c), c["updates"]),
    "pixel_shuffle": _pixel_shuffle,
    "shape": lambda c: f.vector(f.sizes_of(c.x)),
    "range_1d": _range,
    "non_zero": lambda c: ai.cast(ai.non_zero(c.x), np.int32),
    "cond": _cond,
    "while_loop": _while_loop,
}
