"""Runs a .aimodel in Apple's runtime."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any

import numpy as np
from coreai.authoring import AIModelAsset
from coreai.runtime import NDArray

from aneroid._core import Error

_DECODERS = ("lut_to_dense", "blockwise_shift_scale", "quantize", "sparse")


def _fits(shape: tuple[int, ...], declared: list[int | None]) -> bool:
    return len(shape) == len(declared) and all(
        wanted in {size, None, -1} for size, wanted in zip(shape, declared, strict=True)
    )


def _names_of(function: str, names: list[str]) -> list[str]:
    """Return the function that is meant, or those that it became for its enumerated shapes."""
    for wanted in [function] if function else ["main", "forward"]:
        found = [wanted] if wanted in names else [n for n in names if n.startswith(f"{wanted}_")]
        if found:
            return found
    if function or len(names) != 1:
        problem = f"it has no function `{function}`" if function else "name one with --method"
        raise Error(f"{problem}; its functions are {', '.join(names)}")
    return names


class Model:
    """One function of a model, with its states."""

    def __init__(self, path: Path, function: str) -> None:
        self._loop = asyncio.Runner()
        self._asset = AIModelAsset.load(path)
        self._resources = contextlib.AsyncExitStack()
        model = self._loop.run(self._resources.enter_async_context(self._asset.executable()))
        self._forms = [model.load_function(n) for n in _names_of(function, model.function_names)]
        desc = self._forms[0].desc
        kinds = {name: desc.state_descriptor(name) for name in desc.state_names}
        self._states = {name: NDArray(np.zeros(k.shape, k.dtype)) for name, k in kinds.items()}

    def described(self) -> dict[str, Any]:
        """Return the inputs, with the core's names for dtypes, and the outputs."""
        desc = self._forms[0].desc
        kinds = {name: desc.input_descriptor(name) for name in desc.input_names}
        summary = self._asset.summary(include_statistics=True)
        ops = [name for name, _ in summary.operation_distribution] if summary else []
        return {
            "inputs": [
                {
                    "name": name,
                    "dtype": kind.dtype.replace("float", "fp"),
                    "shape": [-1 if size is None else size for size in kind.shape],
                }
                for name, kind in kinds.items()
            ],
            "outputs": desc.output_names,
            "compressed": any(word in op for op in ops for word in _DECODERS),
        }

    def _form_for(self, arrays: dict[str, Any]) -> Any:
        for form in self._forms:
            if all(_fits(x.shape, form.desc.input_descriptor(k).shape) for k, x in arrays.items()):
                return form
        given = ", ".join(f"`{name}` {list(x.shape)}" for name, x in arrays.items())
        taken = " or ".join(
            ", ".join(str(form.desc.input_descriptor(name).shape) for name in arrays)
            for form in self._forms
        )
        raise Error(f"it takes {taken}, but was given {given}")

    def run(self, inputs: Path, outputs: Path) -> None:
        """Run one step, from one .npz to another."""
        desc = self._forms[0].desc
        # Aneroid writes a scalar as [1], which Core ML needs too.
        arrays = {
            name: np.atleast_1d(x) if desc.input_descriptor(name).shape else x
            for name, x in np.load(inputs).items()
        }
        form = self._form_for(arrays)
        given = {
            name: NDArray(x.astype(desc.input_descriptor(name).dtype, order="C"))
            for name, x in arrays.items()
        }
        results = self._loop.run(form(inputs=given, state=self._states))
        np.savez(outputs, **{name: results[name].numpy() for name in desc.output_names})
