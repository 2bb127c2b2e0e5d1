"""Compiles PyTorch programs to Core ML."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from aneroid import _arrays, _core
from aneroid._checking import PathName
from aneroid._interface import Image, app_interface
from aneroid.reports import CompileReport


def _source(
    method: str, model: Any, inputs: Any, dynamic_shapes: Any, options: _core.CompileOptions
) -> _core.Source:
    if isinstance(model, str | PathLike):
        return _core.Source(method, _core.read_program(model), _arrays.steps(inputs))
    from aneroid import _torch

    program = _torch.exported(model, _arrays.each_step(inputs), dynamic_shapes)
    source = _core.Source(method, _torch.load(program), [])
    _torch.add_examples(source, program, inputs, options)
    return source


def compile_options(
    *,
    precision: str,
    weights: str,
    bits: float | None,
    layers: Mapping[str, str] | None,
    tolerance: float | None,
    device: str,
    os: str,
    units: str = "",
) -> _core.CompileOptions:
    """Return the options that `compile` and `export` share, in the core's form."""
    options = _core.CompileOptions()
    options.target = _core.Target(device, os, units)
    options.precision = precision
    options.weights = weights
    options.bits = bits
    options.layers = [f"{path}={scheme}" for path, scheme in (layers or {}).items()]
    options.tolerance = tolerance
    return options


def compile(
    model: Any,
    example_inputs: Any = None,
    output: PathName = "model.pte",
    *,
    precision: Literal["fp16", "fp32"] = "fp16",
    weights: str = "",
    bits: float | None = None,
    layers: Mapping[str, str] | None = None,
    tolerance: float | None = None,
    dynamic_shapes: Any = None,
    enumerated_shapes: Mapping[str, Sequence[Sequence[int]]] | None = None,
    images: Mapping[str, Image] | None = None,
    labels: Sequence[str] | Sequence[int] | PathName | None = None,
    names: Mapping[str, str] | None = None,
    boundary: Literal["", "fp16"] = "",
    descriptions: Mapping[str, str] | None = None,
    metadata: Mapping[str, str] | None = None,
    device: str = "",
    os: str = "",
    units: str = "",
    show_passes: bool = False,
    run: bool = True,
) -> CompileReport:
    """Compile a module, an `ExportedProgram` or a .pt2 file to a .pte, .mlpackage or .aimodel.

    `example_inputs` is a tuple of arguments, or a list of them for successive steps. The result is
    run on them, or on generated ones, unless `run` is false. `Mismatch` is raised, with nothing
    written, if it disagrees with PyTorch, or with a .pt2 as Aneroid runs it.
    A mapping of models by name, with one of their inputs, gives methods that share weights.
    `bits` compresses the file to that many for each parameter, calibrated on the examples;
    `weights` names one scheme instead, and `layers` gives modules their own.
    `dynamic_shapes` goes to `torch.export.export`, for a module.
    `images`, `labels` and the four after them say how an app meets the result.
    """
    options = compile_options(
        precision=precision,
        weights=weights,
        bits=bits,
        layers=layers,
        tolerance=tolerance,
        device=device,
        os=os,
        units=units,
    )
    options.enumerated_shapes = enumerated_shapes or {}
    options.interface = app_interface(
        names=names,
        images=images,
        labels=labels,
        boundary=boundary,
        descriptions=descriptions,
        metadata=metadata,
    )
    options.shows_passes = show_passes
    options.skips_run = not run
    if isinstance(model, Mapping):
        inputs, shapes = example_inputs or {}, dynamic_shapes or {}
        sources = [_source(k, v, inputs.get(k), shapes.get(k), options) for k, v in model.items()]
    else:
        sources = [_source("forward", model, example_inputs, dynamic_shapes, options)]
    return CompileReport(_core.compile(sources, output, options)).require_written()


def supported_ops() -> list[str]:
    """Return the PyTorch ops that compile. Their in-place and `_copy` forms do too."""
    return [name for name in _core.lowered_ops() if not name.startswith(("python", "executorch"))]
