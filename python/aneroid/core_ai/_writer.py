"""Writes the functions of a .mlpackage that Aneroid compiled as a .aimodel."""

import inspect
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import coreai.authoring as ai
import numpy as np
from coreai.authoring import Value
from coreai.authoring.constant import constant

from aneroid import _core
from aneroid.core_ai import _arithmetic, _layers, _movement, _unversioned
from aneroid.core_ai import _formulas as f
from aneroid.core_ai._calls import Emitter, Scope, numpy_dtype

_EMITTERS = _arithmetic.EMITTERS | _movement.EMITTERS | _layers.EMITTERS
_ABOUT = {"author": "author", "license": "license", "description": "model_description"}


@dataclass
class _Buffer:
    """As KeptBuffer in src/host/core_ai.h. Its `initial` is None if that is all zeros."""

    name: str
    function: str
    input: str
    output: str
    initial: Any

    @property
    def flag(self) -> str:
        """The state that says whether it has been written, since an app starts states at zero."""
        return f"{self.name}_is_set"


class _Graph:
    """One function on its way to Core AI."""

    def __init__(
        self,
        function: _core.MilFunction,
        buffers: list[_Buffer],
        kinds: dict[str, Any],
        emitters: dict[str, Emitter],
    ) -> None:
        self._function, self._scope = function, Scope(function.values, emitters)
        self._buffers = [buffer for buffer in buffers if buffer.function == function.name]
        self._numbers = {self._scope.values[number].name: number for number in function.inputs}
        passed = {buffer.input for buffer in self._buffers}
        self._inputs = {name: self._type_of(name) for name in self._numbers if name not in passed}
        self._states: dict[str, Any] = {}
        for buffer in self._buffers:
            # All methods must agree on the type of a state, so the first decides.
            own = self._type_of(buffer.output or buffer.input).with_name(buffer.name)
            self._states[buffer.name] = kinds.setdefault(buffer.name, own)
            if buffer.initial is not None:
                self._states[buffer.flag] = ai.TensorType([1], np.float16, name=buffer.flag)
        self._outputs: dict[str, Value] = {}

    def _type_of(self, name: str) -> Any:
        ports = (*self._function.inputs, *self._function.body.outputs)
        value = next(own for number in ports if (own := self._scope.values[number]).name == name)
        return ai.TensorType(value.shape, numpy_dtype(value.dtype), name=name)

    def write(self) -> None:
        """Add it to the open module."""
        kinds = self._inputs | self._states

        def body(*values: Value) -> tuple[Value, ...]:
            self._outputs = self._compute(dict(zip(kinds, values, strict=True)))
            return tuple(self._outputs.values())

        # The decorator reads the types from a signature. The outputs get theirs afterwards.
        hints = {name: Annotated[Value, kind] for name, kind in kinds.items()}
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in hints]
        body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        body.__annotations__ = hints | {"return": Annotated[Value, ai.TensorType([1], np.float32)]}
        graph = ai.graph(body, provided_name=self._function.name)
        states = {list(kinds).index(name): f"{name}_updated" for name in self._states}
        _unversioned.finish_graph(graph, self._outputs, states)

    def _compute(self, given: dict[str, Value]) -> dict[str, Value]:
        inputs = {self._numbers[name]: given[name] for name in self._inputs}
        for buffer in self._buffers:
            if buffer.input:
                old = ai.cast(self._old_value(buffer, given), self._type_of(buffer.input).dtype)
                inputs[self._numbers[buffer.input]] = old
        body = self._function.body
        names = [self._scope.values[number].name for number in body.outputs]
        outputs = dict(zip(names, self._scope.run(body, inputs), strict=True))
        states = {name: given[name] for name in self._states}
        for buffer in self._buffers:
            if buffer.output:
                states[buffer.name] = ai.cast(
                    outputs.pop(buffer.output), self._states[buffer.name].dtype
                )
                if buffer.initial is not None:
                    states[buffer.flag] = f.maximum(given[buffer.flag], 1)
        return outputs | {f"{name}_updated": value for name, value in states.items()}

    @staticmethod
    def _old_value(buffer: _Buffer, given: dict[str, Value]) -> Value:
        state = given[buffer.name]
        if buffer.initial is None:
            return state
        first = buffer.initial.reshape(f.shape_of(state)).astype(state.type.dtype.numpy)
        return f.where(f.greater(given[buffer.flag], 0), state, constant(first))


def _shape_lists(function: _core.MilFunction) -> dict[str, dict[str, tuple[int, ...]]]:
    """Return the enumerated shapes, which go together by their place, under names like at_1x32."""
    listed = function.enumerated_shapes
    forms = [
        dict(zip(listed, map(tuple, shapes), strict=True))
        for shapes in zip(*listed.values(), strict=True)
    ]
    return {_name_of(form.values()): form for form in forms}


def _name_of(shapes: Iterable[tuple[int, ...]]) -> str:
    return "_".join(["at", *("x".join(map(str, shape)) for shape in dict.fromkeys(shapes))])


def write(package: Path, folder: Path, asset: Path, *, has_wide_sums: bool = False) -> None:
    """Write `asset`. `folder` has the buffers, and the first values of those that are not zero."""
    model = _core.open_model(package, [])
    functions = _core.functions_of(model)
    initial = np.load(folder / "initial.npz")
    listed = json.loads((folder / "buffers.json").read_text(encoding="utf-8"))
    buffers = [
        _Buffer(**own, initial=initial.get(own["name"]))
        for own in listed
        if own["input"] or own["output"]
    ]
    kinds: dict[str, Any] = {}
    emitters = _EMITTERS | (_layers.WIDE_EMITTERS if has_wide_sums else {})
    with ai.Module.create() as module:
        for function in functions:
            _Graph(function, buffers, kinds, emitters).write()
    program = ai.AIProgram(module)
    for function in functions:
        if shapes := _shape_lists(function):
            program.set_static_shape_config(function.name, shapes)

    def describe(metadata: Any) -> None:
        # Equal inputs are to give equal files.
        metadata.creation_date = None
        for key, text in _core.metadata_of(model).items():
            if key in _ABOUT:
                setattr(metadata, _ABOUT[key], text)
            else:
                metadata.set_custom(key, text)

    program.save_asset(asset).update_metadata(describe)
