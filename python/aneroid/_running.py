"""The tasks that run a model, or rewrite it."""

import shlex
from collections.abc import Sequence
from os import PathLike, fspath, register_at_fork
from threading import Lock
from typing import Any, Literal
from weakref import WeakSet

from numpy.typing import NDArray

from aneroid import _arrays, _core
from aneroid._checking import PathName, names
from aneroid.reports import FixReport, ReduceReport, VerifyReport

Numerics = Literal["declared", "fp32", "ane", "ane-fast"]
Paths = PathName | Sequence[PathName]


def _words(given: str | Sequence[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)


def _open(model: Any, data: Paths = ()) -> _core.Model:
    if isinstance(model, str | PathLike):
        return _core.open_model(model, names(data))
    from aneroid import _torch

    return _core.source_model(_torch.load(model))


class _Turns:
    """Hands out the lock of each session. A fork waits for them, so no child gets half a step."""

    def __init__(self) -> None:
        self._locks: WeakSet[Lock] = WeakSet()
        self._guard = Lock()
        self._held: list[Lock] = []
        register_at_fork(before=self._hold, after_in_parent=self._free, after_in_child=self._free)

    def new_lock(self) -> Lock:
        lock = Lock()
        with self._guard:
            self._locks.add(lock)
        return lock

    def _hold(self) -> None:
        self._guard.acquire()
        self._held = list(self._locks)
        for lock in self._held:
            lock.acquire()

    def _free(self) -> None:
        while self._held:
            self._held.pop().release()
        self._guard.release()


_TURNS = _Turns()


class Session:
    """A model that is ready to run, and keeps its state from call to call.

    `model` is a path, or an `ExportedProgram`. `data` is the .ptd file or files of a .pte.
    """

    def __init__(
        self,
        model: Any,
        *,
        method: str = "",
        numerics: Numerics = "declared",
        threads: int = 0,
        device: str = "",
        os: str = "",
        units: str = "",
        data: Paths = (),
    ) -> None:
        options = _core.RunOptions(method, numerics, threads, _core.Target(device, os, units))
        self._runner = _core.Runner(_open(model, data), options)
        self._lock = _TURNS.new_lock()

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
    tolerance: float | None = None,
    method: str = "",
    numerics: Numerics | None = None,
    threads: int = 0,
    device: str = "",
    os: str = "",
    units: str = "",
    data: Paths = (),
) -> VerifyReport:
    """Compare a model's outputs with `expect`, or with those of `against`, and find what differs.

    `against` is another model's path, or an `ExportedProgram`, which PyTorch itself then runs. A
    list of inputs is successive steps. Without inputs, some are generated.
    """
    options = _core.VerifyOptions()
    options.tolerance = tolerance
    target = _core.Target(device, os, units)
    options.run = _core.RunOptions(method, numerics or "declared", threads, target)
    options.keeps_numerics = numerics is not None
    opened = _open(model, data)
    reference = _open(against) if isinstance(against, str | PathLike) else None
    if reference is None and against is not None:
        from aneroid import _torch

        reference = _torch.try_lowering(against)
        if _arrays.has_photos(inputs):
            options.inputs = _arrays.steps(inputs)
            steps = [step.arrays() for step in _core.as_module_takes(opened, options)]
            inputs = [tuple(step.values()) if len(step) == 1 else step for step in steps]
        if inputs is None and reference is not None:
            inputs = [_arrays.in_order(s) for s in _core.verify_inputs(opened, reference, options)]
            options.has_generated_inputs = True
        inputs = _torch.flat_inputs(against, inputs)
        options.is_judged_by_pytorch = expect is None
        expect = _torch.run_steps(against, inputs) if expect is None else expect
    options.inputs, options.expected = _arrays.steps(inputs), _arrays.steps(expect, "output")
    return VerifyReport(_core.verify(opened, reference, options))


def fix(
    model: PathName,
    output: PathName,
    inputs: _arrays.Steps | None = None,
    *,
    allow: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    weights: str = "",
    bits: float | None = None,
    tolerance: float | None = None,
    method: str = "",
    device: str = "",
    os: str = "",
    units: str = "",
    data: Paths = (),
) -> FixReport:
    """Repair what `check` finds, and write `output` once it has run beside the original.

    Raises `Mismatch`, and writes nothing, if the two disagree.
    """
    options = _core.FixOptions()
    options.target = _core.Target(device, os, units)
    options.inputs = _arrays.steps(inputs)
    options.method = method
    options.allow = _words(allow)
    options.only = _words(only)
    options.weights = weights
    options.bits = bits
    options.tolerance = tolerance
    return FixReport(_core.fix(_open(model, data), output, options)).require_written()


def reduce(
    model: PathName,
    output: PathName,
    command: str | Sequence[PathName],
    *,
    timeout: float = 600,
    random_weights: bool = False,
) -> ReduceReport:
    """Shrink a model while `command` still fails on it. Its path replaces `{}`, or comes last.

    After a `KeyboardInterrupt`, `output` holds the smallest model so far.
    """
    words = shlex.split(command) if isinstance(command, str) else [fspath(word) for word in command]
    return ReduceReport(_core.reduce(_open(model), output, words, timeout, random_weights))
