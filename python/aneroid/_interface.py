"""How an app meets a compiled model."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Literal

import numpy as np

from aneroid import _core
from aneroid._checking import PathName

_Numbers = float | Sequence[float]


@dataclass(frozen=True)
class Image:
    """An input or an output that the app passes as an image, with pixels from 0 to 255.

    The module takes `pixel * scale + bias`, or `(pixel / 255 - mean) / std`. Each is one number, or
    one for each channel. An output has none of them.
    """

    color: Literal["", "rgb", "bgr", "gray", "gray16"] = ""
    _: KW_ONLY
    scale: _Numbers = ()
    bias: _Numbers = ()
    mean: _Numbers = ()
    std: _Numbers = ()


def _port(image: Image) -> _core.ImagePort:
    lists = (image.scale, image.bias, image.mean, image.std)
    return _core.ImagePort(image.color, *(np.ravel(own).astype(float).tolist() for own in lists))


def app_interface(
    *,
    names: Mapping[str, str] | None = None,
    images: Mapping[str, Image] | None = None,
    labels: Sequence[str] | Sequence[int] | PathName | None = None,
    boundary: str = "",
    descriptions: Mapping[str, str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> _core.AppInterface:
    """Return those keywords of `compile` in the core's form."""
    if boundary not in {"", "fp16"}:
        raise _core.Error(f"the boundary can be fp16 or as it is, not `{boundary}`")
    interface = _core.AppInterface()
    interface.names = names or {}
    interface.images = {name: _port(image) for name, image in (images or {}).items()}
    interface.labels = _core.read_labels(labels) if isinstance(labels, str | PathLike) else labels
    interface.is_half = boundary == "fp16"
    interface.descriptions = descriptions or {}
    interface.metadata = metadata or {}
    return interface
