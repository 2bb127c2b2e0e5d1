"""Helpers for writing Core AI's ops, whose sizes may be known only at run time."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import coreai.authoring as ai
import numpy as np
from coreai.authoring import Value
from coreai.authoring.constant import constant

#: A number, or a vector of one int32 that a run computes.
Size: TypeAlias = int | Value

END = 2**31 - 1


def shape_of(x: Value) -> list[int]:
    """Return the sizes, with -1 for those that vary."""
    return [max(size, -1) for size in x.type.shape]


def rank_of(x: Value) -> int:
    """Return the number of axes."""
    return len(shape_of(x))


def like(x: Value, number: float) -> Value:
    """Return a scalar of the dtype of `x`."""
    return ai.cast(constant(np.array(number, np.float32)), x.type.dtype)


def vector(sizes: Sequence[Size]) -> Value:
    """Return the sizes as a vector of int32."""
    if all(isinstance(size, int) for size in sizes):
        return constant(np.array(sizes, np.int32))
    parts = [vector([size]) if isinstance(size, int) else size for size in sizes]
    return ai.concat(0, parts) if len(parts) > 1 else parts[0]


def unsigned(sizes: Sequence[Size]) -> Value:
    """Return the same as uint32. Core AI infers shapes from a constant, but not through a cast."""
    if all(isinstance(size, int) for size in sizes):
        return constant(np.array(sizes, np.uint32))
    return ai.cast(vector(sizes), np.uint32)


def entries(values: Value) -> list[Size]:
    """Return each element of a vector as a size."""
    return [ai.slice_(values, [i], [i + 1], [1]) for i in range(shape_of(values)[0])]


def sizes_of(x: Value) -> list[Size]:
    """Return the sizes, as numbers where they are fixed."""
    known = shape_of(x)
    if -1 not in known:
        return list(known)
    found = entries(ai.cast(ai.get_shape(x), np.int32))
    return [found[axis] if size < 0 else size for axis, size in enumerate(known)]


def plus(a: Size, b: Size) -> Size:
    """Return the sum of two sizes."""
    return a + b if isinstance(a, int) and isinstance(b, int) else ai.add(vector([a]), vector([b]))


def times(a: Size, b: Size) -> Size:
    """Return the product of two sizes."""
    return a * b if isinstance(a, int) and isinstance(b, int) else ai.mul(vector([a]), vector([b]))


def reshaped(x: Value, sizes: Sequence[Size]) -> Value:
    """Return `x` with these sizes, of which one may be -1."""
    return ai.reshape(x, vector(sizes))


def unsqueezed(x: Value, *axes: int) -> Value:
    """Return `x` with axes of size 1 at these places of the result."""
    return (
        ai.expand_dims(x, vector(sorted(a % (rank_of(x) + len(axes)) for a in axes))) if axes else x
    )


def squeezed(x: Value, *axes: int) -> Value:
    """Return `x` without these axes."""
    dropped = sorted(axis % rank_of(x) for axis in axes)
    if any(shape_of(x)[axis] < 0 for axis in dropped):
        return reshaped(x, [size for axis, size in enumerate(sizes_of(x)) if axis not in dropped])
    return ai.shrink_dims(x, vector(dropped)) if axes else x


def permuted(x: Value, order: Sequence[int]) -> Value:
    """Return `x` with its axes in this order."""
    return x if list(order) == sorted(order) else ai.transpose(x, np.array(order, np.uint32))


def moved(x: Value, axis: int, to: int) -> Value:
    """Return `x` with one axis at another place."""
    order = list(range(rank_of(x)))
    order.insert(to % len(order), order.pop(axis))
    return permuted(x, order)


def narrowed(x: Value, axis: int, begin: Size, end: Size) -> Value:
    """Return `x[begin:end]` along one axis."""
    begins: list[Size] = [0] * rank_of(x)
    ends: list[Size] = [END] * rank_of(x)
    begins[axis], ends[axis] = begin, end
    return ai.slice_(x, vector(begins), vector(ends), vector([1] * rank_of(x)))


def along(values: Value, axis: int, rank: int) -> Value:
    """Return a vector laid along one axis, to broadcast."""
    return unsqueezed(values, *(other for other in range(rank) if other != axis % rank))


def _broadcasting(op: Any) -> Any:
    def apply(x: Value | float, y: Value | float) -> Value:
        x = x if isinstance(x, Value) else like(y, x)
        return op(x, y if isinstance(y, Value) else like(x, y))

    return apply


add = _broadcasting(ai.broadcasting_add)
sub = _broadcasting(ai.broadcasting_sub)
mul = _broadcasting(ai.broadcasting_mul)
div = _broadcasting(ai.broadcasting_divide)
maximum = _broadcasting(ai.broadcasting_maximum)
minimum = _broadcasting(ai.broadcasting_minimum)
greater = _broadcasting(ai.broadcasting_greater)
equal = _broadcasting(ai.broadcasting_equal)
unequal = _broadcasting(ai.broadcasting_not_equal)
floor_div = _broadcasting(ai.broadcasting_floor_divide)
where = ai.broadcasting_where


def padded(x: Value, amounts: Sequence[Size], value: float = 0, mode: str = "constant") -> Value:
    """Return `x` with its last axes padded, by a pair of `amounts` for each."""
    if not any(amounts):
        return x
    pairs = [0] * (2 * rank_of(x) - len(amounts)) + list(amounts)
    return ai.pad(x, unsigned(pairs), like(x, value), mode)
