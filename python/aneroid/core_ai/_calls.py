"""Walks a MIL function, and hands each op to the code that writes it for Core AI."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from coreai.authoring import DebugInfo, Value
from coreai.authoring.constant import constant

from aneroid import _core
from aneroid.core_ai import _unversioned
from aneroid.core_ai._formulas import Size, entries, reshaped, shape_of

Emitter = Callable[["Call"], Value | Sequence[Value]]


def numpy_dtype(name: str) -> Any:
    """Return NumPy's type for one of MIL's."""
    return np.dtype(name.replace("fp", "float")).type


def _is_packed(dtype: str) -> bool:
    return "int" in dtype and int(dtype.partition("int")[2]) < 8


def as_constant(value: _core.MilValue, shape: Sequence[int] | None = None) -> Value:
    """Return a constant, in its own shape or another. Elements under 8 bits stay packed."""
    shape = value.shape if shape is None else shape
    data: Any = value.constant()
    if _is_packed(value.dtype):
        return _unversioned.packed_integers(data, shape, value.dtype)
    return constant(data.reshape(shape))


def zeros(dtype: str, shape: Sequence[int]) -> Value:
    """Return a constant of one of MIL's dtypes."""
    if _is_packed(dtype):
        packed = np.zeros(math.ceil(math.prod(shape) * int(dtype[-1]) / 8), np.uint8)
        return _unversioned.packed_integers(packed, shape, dtype)
    return constant(np.zeros(shape, numpy_dtype(dtype)))


class Scope:
    """What stands for the values of a function, within one block."""

    def __init__(self, values: list[_core.MilValue], emitters: dict[str, Emitter]) -> None:
        self.values, self._emitters = values, emitters
        self._made: dict[int, Value] = {}

    def __getitem__(self, number: int) -> Value:
        if number not in self._made:
            self._made[number] = as_constant(self.values[number])
        return self._made[number]

    def run(self, block: _core.MilBlock, inputs: dict[int, Value]) -> list[Value]:
        """Write the block's ops, and return its results."""
        inner = Scope(self.values, self._emitters)
        inner._made = self._made | inputs
        for op in block.ops:
            if op.type != "const":
                inner._write(op)
        return [inner[number] for number in block.outputs]

    def _write(self, op: _core.MilOp) -> None:
        if op.type not in self._emitters:
            line = f" at {op.source[0]}:{op.source[1]}" if op.source else ""
            raise _core.Error(
                f"Core AI has no op for `{op.type}`{line}; leave that to the app, or write a "
                ".mlpackage"
            )
        with (DebugInfo.file(*op.source, 0) if op.source else DebugInfo.unknown()).activate():
            made = self._emitters[op.type](Call(self, op))
            results = [made] if isinstance(made, Value) else made
            for number, result in zip(op.outputs, results, strict=True):
                shape = self.values[number].shape
                # Core AI's inference may know fewer sizes than Aneroid's.
                knows_more = shape.count(-1) < min(shape_of(result).count(-1), 2)
                self._made[number] = reshaped(result, shape) if knows_more else result


class Call:
    """One MIL op, with its arguments."""

    def __init__(self, scope: Scope, op: _core.MilOp) -> None:
        self.scope, self.op, self._inputs = scope, op, op.inputs

    def __contains__(self, name: str) -> bool:
        return name in self._inputs

    def __getitem__(self, name: str) -> Value:
        return self.scope[self._inputs[name][0]]

    @property
    def x(self) -> Value:
        """The argument `x`."""
        return self["x"]

    @property
    def result(self) -> _core.MilValue:
        """MIL's first result."""
        return self.scope.values[self.op.outputs[0]]

    def each(self, name: str) -> list[Value]:
        """Return all values of an argument that takes several."""
        return [self.scope[number] for number in self._inputs[name]]

    def declared(self, name: str) -> _core.MilValue:
        """Return an argument as MIL has it."""
        return self.scope.values[self._inputs[name][0]]

    def known(self, name: str, default: Any = None) -> Any:
        """Return a constant argument as a string, a number or a list."""
        if name not in self:
            return default
        value: Any = self.declared(name).constant()
        return value if isinstance(value, str) else value.tolist()

    def sizes(self, name: str) -> list[Size]:
        """Return the elements of a vector of integers, which may be computed."""
        return self.known(name) if self.declared(name).is_constant else entries(self[name])

    def axis(self, of: str = "x") -> int:
        """Return the argument `axis`, counted from the front."""
        return int(self.known("axis")) % max(len(self.declared(of).shape), 1)

    def axes(self) -> list[int]:
        """Return the argument `axes`, counted from the front; by default all."""
        rank = len(self.declared("x").shape)
        return sorted(axis % rank for axis in self.known("axes", range(rank)))
