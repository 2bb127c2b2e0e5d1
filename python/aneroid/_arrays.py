"""Turns what users pass as a model's inputs or outputs into the steps that the core takes."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from aneroid import _core

# One call's arrays: a tuple in order, a mapping by name, a lone array, or a .npz file.
Arrays = Any
# One call's, or a list of those of successive calls.
Steps = Arrays | list[Arrays]


def _array(value: Any) -> Any:
    if hasattr(value, "detach"):  # A torch.Tensor, whose bfloat16 NumPy lacks.
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biuf":
        raise _core.Error(f"an array must hold real numbers or booleans, not {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def step(given: Arrays, role: str = "input", origin: str = "") -> _core.Step:
    """Return one call's arrays, where messages call those in order `input_0…`, by `role`."""
    if isinstance(given, str | PathLike):
        return _core.read_step(given)
    positional = not isinstance(given, Mapping)
    if positional:
        values = given if isinstance(given, Sequence) else (given,)
        given = {f"{role}_{i}": value for i, value in enumerate(values)}
    arrays = [(key, _array(value)) for key, value in given.items()]
    return _core.step(origin or f"the {role}s", arrays, positional)


def each_step(given: Steps | None) -> list[Arrays]:
    """Return what was given for each call: a list holds several, and anything else is one."""
    if given is None:
        return []
    return given if isinstance(given, list) else [given]


def steps(given: Steps | None, role: str = "input") -> list[_core.Step]:
    """Return the arrays of each call."""
    calls = each_step(given)
    suffix = " of step {} (a list holds steps; pass one call's arrays as a tuple)"
    return [
        step(call, role, f"the {role}s" + (suffix.format(i) if len(calls) > 1 else ""))
        for i, call in enumerate(calls)
    ]


def in_order(step: _core.Step) -> tuple[Any, ...]:
    """Return copies of a step's arrays."""
    return tuple(step.arrays().values())
