"""Makes coremltools predict with Aneroid's CPU runtime in place of Core ML.

import aneroid.coremltools
aneroid.coremltools.enable()
coremltools.models.MLModel("model.mlpackage").predict({"x": x})
"""

import contextlib
import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from aneroid import _core

__all__ = ["PredictionError", "disable", "enable", "is_enabled"]

# iOS 26 and macOS 26, the newest whose ops Aneroid knows.
_SPECIFICATION_VERSION = 10
_MACOS_VERSION = (26, 0)

_IMAGE_MODES = {"rgb": "RGB", "bgr": "RGB", "gray": "L", "gray_half": "F"}
_ARRAY_DTYPES = {"int8": np.int8, "int32": np.int32, "fp64": np.float64}

_originals: dict[tuple[str, str], Any] = {}


class PredictionError(_core.Error, RuntimeError):
    """A model or an input that cannot be run. Core ML raises a RuntimeError for these."""


def enable(*, numerics: str = "declared", device: str = "a17pro", threads: int = 0) -> None:
    """Run the models that coremltools loads or converts from now on with Aneroid.

    `numerics` is as for `aneroid.run`; `device` is the chip or product whose Neural Engine it
    models. `threads` of 0 means one for each core.
    """
    if threads < 0:
        raise _core.Error(f"threads cannot be {threads}")
    _core.RunOptions("", numerics, threads, _core.Target(device, "", ""))  # For its errors.

    class Proxy(_ModelProxy):
        options = (numerics, device, threads)

    # Only these two modules are told that they are on a Mac. The rest of coremltools would go on
    # to call parts of Core ML that Aneroid does not stand in for.
    for module in ("coremltools.models.model", "coremltools.models._compiled_model"):
        _replace(module, "_MLModelProxy", Proxy)
        _replace(module, "_macos_version", lambda: _MACOS_VERSION)
    _replace("coremltools.models.model", "_is_macos", lambda: True)


def disable() -> None:
    """Undo `enable`."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(importlib.import_module(module), name, original)


def is_enabled() -> bool:
    """Return whether Aneroid now stands in for Core ML."""
    return bool(_originals)


def _replace(module_name: str, name: str, value: Any) -> None:
    module = importlib.import_module(module_name)
    _originals.setdefault((module_name, name), getattr(module, name))
    setattr(module, name, value)


@contextlib.contextmanager
def _as_core_ml_errors(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except _core.Error as error:
        raise PredictionError(f"{prefix}{error}") from None


class _StateProxy:
    """What coremltools' MLState wraps."""

    def __init__(self, predictor: _core.Predictor) -> None:
        self._predictor = predictor
        self.state = predictor.make_state()

    def read_state(self, name: str) -> NDArray[np.float32]:
        with _as_core_ml_errors():
            return np.asarray(self._predictor.read_state(self.state, name), np.float32)

    def write_state(self, name: str, value: Any) -> None:
        with _as_core_ml_errors():
            self._predictor.write_state(self.state, name, _numbers(name, value))


class _ModelProxy:
    """What coremltools' MLModel wraps. The names of its methods are coremltools'."""

    options: ClassVar[tuple[str, str, int]]

    def __init__(
        self, path: str, _units: str, function: str, _hints: object, asset: object
    ) -> None:
        if asset is not None:
            raise PredictionError("Aneroid loads a model from a path, not from an MLModelAsset")
        with _as_core_ml_errors():
            self._predictor = _core.Predictor(path, function, *self.options)
        self._kinds = {feature.name: feature.kind for feature in self._predictor.inputs()}
        self._outputs = self._predictor.outputs()
        self._is_stateful = bool(self._predictor.states())

    @staticmethod
    def maximum_supported_specification_version() -> int:
        return _SPECIFICATION_VERSION

    def predict(self, data: Mapping[str, Any], state: _StateProxy | None = None) -> dict[str, Any]:
        if state is None and self._is_stateful:
            raise PredictionError("the model has state: pass `state=model.make_state()`")
        inputs = {name: _input(name, self._kinds.get(name), data[name]) for name in data}
        # Core ML's words, which callers match on.
        with _as_core_ml_errors("Unable to compute the prediction using ML Program: "):
            results = self._predictor.predict(inputs, (state or self.newState()).state)
        return {output.name: _output(output, results[output.name]) for output in self._outputs}

    def batchPredict(self, batch: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:  # noqa: N802
        return [self.predict(data) for data in batch]

    def newState(self) -> _StateProxy:  # noqa: N802
        return _StateProxy(self._predictor)

    def get_compiled_model_path(self) -> str:
        raise PredictionError("Aneroid runs a model as it is, so there is no compiled model")

    def get_load_duration_in_nano_seconds(self) -> None:
        """None, which is "not measured": a time on this CPU says nothing of a device."""

    def get_last_predict_duration_in_nano_seconds(self) -> None:
        """None, for the same reason."""


def _numbers(name: str, value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise PredictionError(f"`{name}` must hold numbers, but holds {array.dtype}")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def _input(name: str, kind: str | None, value: Any) -> NDArray[Any]:
    if kind not in _IMAGE_MODES:
        return _numbers(name, value)
    if getattr(value, "mode", None) != _IMAGE_MODES[kind]:
        raise PredictionError(
            f"the input `{name}` must be a PIL image of mode {_IMAGE_MODES[kind]}"
        )
    planes = np.atleast_3d(np.asarray(value)).transpose(2, 0, 1)
    return np.ascontiguousarray(planes[::-1] if kind == "bgr" else planes)[np.newaxis]


def _output(feature: _core.Feature, value: Any) -> Any:
    if feature.kind == "array":
        # As from Core ML, fp16 comes as fp32, and a scalar as one element.
        return np.atleast_1d(value).astype(_ARRAY_DTYPES.get(feature.dtype, np.float32), copy=False)
    if feature.kind == "scalar":
        return np.asarray(value).item()
    return image_of(feature.kind, value[0]) if feature.kind in _IMAGE_MODES else value


def image_of(kind: str, planes: NDArray[Any], *, alpha: bool = True) -> Any:
    """Return the PIL image of [channels, height, width]. Core ML's own have an alpha channel."""
    from PIL import Image

    if kind == "gray_half":
        return Image.fromarray(planes[0].astype(np.float32))
    pixels = np.clip(np.rint(np.nan_to_num(planes)), 0, 255).astype(np.uint8)
    if kind == "gray":
        return Image.fromarray(pixels[0])
    channels = pixels[::-1] if kind == "bgr" else pixels
    image = Image.fromarray(np.ascontiguousarray(channels.transpose(1, 2, 0)))
    return image.convert("RGBA") if alpha else image
