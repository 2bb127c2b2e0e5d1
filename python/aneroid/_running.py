"""The tasks that run a model, or rewrite it."""

import shlex
from collections.abc import Sequence
from os import PathLike, fspath
from threading import Lock
from typing import Any, Literal

from numpy.typing import NDArray

from aneroid import _arrays, _core
from aneroid._checking import PathName
from aneroid.reports import FixReport, ReduceReport, VerifyReport

Numerics = Literal["declared", "fp32", "ane"]


def _words(given: str | Sequence[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)


def _open(model: Any, data: Sequence[PathName] = ()) -> _core.Model:
    if isinstance(model, str | PathLike):
        return _core.open_model(model, list(data))
    from aneroid import _torch

    return _core.source_model(_torch.load(model))


class Session:
    """A model that is ready to run, and keeps its state from call to call.

    `model` is a path, or an `ExportedProgram`. `data` lists the .ptd files of a .pte.
    """

    def __init__(
        self,
        model: Any,
        *,
        method: str = "",
        numerics: Numerics = "declared",
        threads: int = 0,
        device: str = "",
        data: Sequence[PathName] = (),
    ) -> None:
        options = _core.RunOptions(method, numerics, threads, _core.Target(device, "", ""))
        self._runner = _core.Runner(_open(model, data), options)
        self._lock = Lock()

    def run(self, inputs: _arrays.Arrays) -> list[NDArray[Any]]:
        """Run one step on a tuple of arrays, a mapping by name, one array or a .npz file."""
        with self._lock:
            return self._runner.run(_arrays.step(inputs))

    def __call__(self, *inputs: Any) -> list[NDArray[Any]]:
        """Run one step on arrays in order."""
        return self.run(inputs)


def run(model: Any, inputs: _arrays.Arrays, **options: Any) -> list[NDArray[Any]]:
    """Run a model once on this machine, with the options of `Session`."""
    return Session(model, **options).run(inputs)


def verify(
    model: PathName,
    inputs: _arrays.Steps | None = None,
    *,
    expect: _arrays.Steps | None = None,
    against: Any = None,
    tolerance: float = 0.01,
    method: str = "",
    numerics: Numerics = "declared",
    device: str = "",
    data: Sequence[PathName] = (),
) -> VerifyReport:
    """Compare a model's outputs with `expect`, or with those of `against`, and find what differs.

    `against` is another model's path, or an `ExportedProgram`, which PyTorch itself then runs. A
    list of inputs is successive steps. Without inputs, some are generated.
    """
    reference = None
    if isinstance(against, str | PathLike):
        reference = _open(against)
    elif against is not None:
        from aneroid import _torch

        reference = _torch.try_lowering(against)
        inputs = _torch.flat_inputs(against, inputs, reference)
        expect = _torch.run_steps(against, inputs) if expect is None else expect
    options = _core.RunOptions(method, numerics, 0, _core.Target(device, "", ""))
    given, expected = _arrays.steps(inputs), _arrays.steps(expect, "output")
    return VerifyReport(
        _core.verify(_open(model, data), given, expected, reference, tolerance, options)
    )


def fix(
    model: PathName,
    output: PathName,
    inputs: _arrays.Steps | None = None,
    *,
    allow: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    weights: Literal["int8", "int4"] = "int8",
    tolerance: float = 0.01,
    method: str = "",
    device: str = "",
    os: str = "",
    units: str = "",
    data: Sequence[PathName] = (),
) -> FixReport:
    """Repair what `check` finds, and write `output` once it has run beside the original.

    Raises `Mismatch`, and writes nothing, if the two disagree.
    """
    target = _core.Target(device, os, units)
    steps = _arrays.steps(inputs)
    choices = _words(allow), _words(only)
    opened = _open(model, data)
    native = _core.fix(opened, output, target, steps, method, *choices, weights, tolerance)
    return FixReport(native).require_written()


def reduce(
    model: PathName,
    output: PathName,
    command: str | Sequence[PathName],
    *,
    timeout: float = 600,
    random_weights: bool = False,
) -> ReduceReport:
    """Shrink a model while `command` still fails on it. Its path replaces `{}`, or comes last."""
    words = shlex.split(command) if isinstance(command, str) else [fspath(word) for word in command]
    return ReduceReport(_core.reduce(_open(model), output, words, timeout, random_weights))
