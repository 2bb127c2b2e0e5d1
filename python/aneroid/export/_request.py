"""What an export is asked for."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from aneroid import _core
from aneroid._arrays import is_image
from aneroid._checking import PathName
from aneroid._compiling import compile_options
from aneroid._running import Session


@dataclass
class Request:
    """The command's options. Those after `trust_remote_code` belong to some tasks only."""

    model: PathName
    output: PathName
    _: dataclasses.KW_ONLY
    inputs: Any = ()
    bits: float | None = None
    weights: str = ""
    layers: Mapping[str, str] | None = None
    precision: str = "fp16"
    tolerance: float | None = None
    device: str = ""
    os: str = ""
    revision: str | None = None
    trust_remote_code: bool = False
    context: int | None = None
    tokens_per_call: int | None = None
    cache: str | None = None
    lengths: Sequence[int] | None = None
    size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str | PathLike) or is_image(self.inputs):
            self.inputs = [self.inputs]
        self.inputs = list(self.inputs or [])
        for name in ("context", "tokens_per_call"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise _core.Error(f"{_flag(name)} must be 1 or more, not {value}")
        for name in ("lengths", "size"):
            if (values := getattr(self, name)) is not None and min(values, default=0) < 1:
                raise _core.Error(f"{_flag(name)} takes numbers of 1 or more")
        if self.cache not in {None, "buffers", "state"}:
            raise _core.Error(f"--cache is buffers or state, not `{self.cache}`")
        if self.cache == "buffers" and self.is_core_ai:
            raise _core.Error("--cache buffers needs a .pte; a .aimodel keeps its caches as states")
        _core.require_compilable(self.output, self.options())

    @property
    def path(self) -> Path:
        """Where the model goes."""
        return Path(self.output)

    @property
    def is_package(self) -> bool:
        """Whether the app will call Core ML itself."""
        return self.path.suffix == ".mlpackage"

    @property
    def is_core_ai(self) -> bool:
        """Whether the app will call Core AI, which keeps every cache as a state."""
        return self.path.suffix == ".aimodel"

    def session(self, method: str = "") -> Session:
        """Open the written file: with the engine's tables as modelled, or in Apple's runtime."""
        if self.is_core_ai:
            return Session(self.output, method=method)
        return Session(self.output, method=method, numerics="ane-fast", device=self.device)

    @property
    def compresses(self) -> bool:
        """Whether any weight is to be smaller than fp16."""
        return self.bits is not None or bool(self.weights or self.layers)

    def options(self) -> _core.CompileOptions:
        """Return the part that is the compiler's business."""
        return compile_options(
            precision=self.precision,
            weights=self.weights,
            bits=self.bits,
            layers=self.layers,
            tolerance=self.tolerance,
            device=self.device,
            os=self.os,
        )

    def require_only(self, task: str, options: Sequence[str]) -> None:
        """Raise `Error` for an option of another task."""
        names = [field.name for field in dataclasses.fields(self)]
        for name in names[names.index("trust_remote_code") + 1 :]:
            if getattr(self, name) is not None and name not in options:
                raise _core.Error(f"{self.model}: {_flag(name)} is not for {task}")

    def require_examples(self, kind: str) -> None:
        """Raise `Error` if there are none to calibrate or to judge compression on."""
        if self.compresses and not self.inputs:
            raise _core.Error(f"{self.model}: to be compressed it needs --inputs, with real {kind}")

    def require_caches(self, whose: str) -> None:
        """Raise `Error` unless the output is of a kind that keeps caches."""
        if self.is_package:
            raise _core.Error(
                f"{self.output}: name the output as a .pte or a .aimodel, which keep {whose} caches"
            )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
