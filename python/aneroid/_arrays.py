"""Turns what users pass as a model's inputs or outputs into the steps that the core takes."""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from aneroid import _core

PHOTO_SUFFIXES = frozenset({".png", ".jpg", ".jpeg"})

# One call's arrays or images: a tuple in order, a mapping by name, a lone one, or a file.
Arrays = Any
# One call's, or a list of those of successive calls.
Steps = Arrays | list[Arrays]


def is_image(value: Any) -> bool:
    """Return whether it is one of Pillow's, without importing that."""
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def has_photos(value: Any) -> bool:
    """Return whether any of the steps holds an image, or names a photo or a folder of them."""
    if isinstance(value, str | PathLike):
        return Path(value).is_dir() or Path(value).suffix.lower() in PHOTO_SUFFIXES
    if isinstance(value, Mapping | tuple | list):
        return any(map(has_photos, value.values() if isinstance(value, Mapping) else value))
    return is_image(value)


def upright_rgb(image: Any) -> Any:
    """Return a Pillow image as it is meant to be seen, in 8-bit RGB."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    # Pillow would clip these to 255.
    return (image.point(lambda x: x / 257) if image.mode == "I;16" else image).convert("RGB")


def _array(value: Any) -> Any:
    if is_image(value):
        return np.array(upright_rgb(value))
    if hasattr(value, "detach"):  # A torch.Tensor, whose bfloat16 NumPy lacks.
        value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array = np.asarray(value, order="C")
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    if array.dtype.kind not in "biuf":
        raise _core.Error(f"an array must hold numbers or booleans, not {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def step(given: Arrays, role: str = "input", origin: str = "") -> _core.Step:
    """Return one call's arrays, where messages call those in order `input_0…`, by `role`."""
    if isinstance(given, str | PathLike):
        if Path(given).is_dir():
            raise _core.Error(f"{given}: it is a folder, and one call takes one file")
        return _core.read_steps(given)[0]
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
    found = []
    for i, call in enumerate(calls):
        origin = f"the {role}s" + (suffix.format(i) if len(calls) > 1 else "")
        is_path = isinstance(call, str | PathLike)
        found += _core.read_steps(call) if is_path else [step(call, role, origin)]
    return found


def in_order(step: _core.Step) -> tuple[Any, ...]:
    """Return copies of a step's arrays."""
    return tuple(step.arrays().values())
