"""Records the plan that Core ML really makes, for `aneroid check --plan`."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aneroid import _checking, _core
from aneroid._checking import PathName
from aneroid._core import Error
from aneroid.device._mac import Record, require_units, this_mac


def record_plan(
    model: PathName, output: PathName | None = None, *, units: str = "cpu_and_ne"
) -> Path:
    """Save where Core ML places each op of `model` on this Mac, and return the file's path.

    The file is `output`, or by default the model's path with the suffix `.plan.jsonl`. It has a
    line for each function that Core ML planned. Core ML compiles the model to make the plan, which
    for a large one takes minutes.
    """
    model = Path(model)
    output = Path(output) if output else model.with_suffix(".plan.jsonl")
    require_units(units)
    _core.require_plan_output(_core.open_model(model, []), output)
    header = {"file": model.name, **this_mac(), "units": units}
    with tempfile.TemporaryDirectory() as scratch:
        records = [
            header | record
            for prefix, package in _packages(model, Path(scratch))
            for record in _record_functions(package, prefix, units, Path(scratch))
        ]
    if not records:
        raise Error(f"{model}: Core ML planned no op of an ML Program")
    _core.write_plan(output, "".join(json.dumps(record) + "\n" for record in records))
    return output


def _packages(model: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each Core ML model in `model`, with what reports put before the names of its functions."""
    if _checking.inspect(model).data["format"] != "pte":
        yield "", model
        return
    folders = _checking.extract(model, scratch / "models")
    for index, folder in enumerate(folders):
        compiled = folder / "model.mlmodelc"
        package = compiled if compiled.exists() else folder / "model.mlpackage"
        yield f"program{index}/" if len(folders) > 1 else "", package


@contextmanager
def _compiled(package: Path) -> Iterator[Path]:
    from coremltools.models.utils import compile_model

    if package.suffix == ".mlmodelc":
        yield package
        return
    compiled = Path(compile_model(str(package)))
    try:
        yield compiled
    finally:
        shutil.rmtree(compiled, ignore_errors=True)


def _record_functions(package: Path, prefix: str, units: str, scratch: Path) -> Iterator[Record]:
    """Core ML plans only a model's default function, so each of several gets a package."""
    listing = _checking.inspect(package).data
    if listing["kinds"] != ["mlProgram"] or len(listing["functions"]) == 1:
        yield from _record_package(package, prefix, units)
        return
    model, alone = _core.open_model(package, []), scratch / "function.mlpackage"
    for function in listing["functions"]:
        _core.extract_function(model, function["name"], alone)
        for record in _record_package(alone, prefix, units):
            yield record | {"program": prefix + function["name"]}


def _record_package(package: Path, prefix: str, units: str) -> list[Record]:
    from coremltools import ComputeUnit
    from coremltools.models.compute_plan import MLComputePlan

    with _compiled(package) as compiled:
        plan = MLComputePlan.load_from_path(str(compiled), ComputeUnit[units.upper()])
        return [
            {"program": name, "ops": ops}
            for name, block in _functions(plan.model_structure, prefix)
            if (ops := list(_record_block(plan, block)))
        ]


def _functions(structure: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if structure.program is not None:
        for name, function in structure.program.functions.items():
            yield prefix + name, function.block
    if structure.pipeline is not None:
        for index, (_, stage) in enumerate(structure.pipeline.sub_models):
            yield from _functions(stage, f"{prefix}stage{index}/")


def _record_block(plan: Any, block: Any) -> Iterator[Record]:
    for op in block.operations:
        # Constants have no device, and an op without a result has no name to be found by.
        usage = plan.get_compute_device_usage_for_mlprogram_operation(op)
        if usage is not None and op.outputs:
            cost = plan.get_estimated_cost_for_mlprogram_operation(op)
            yield {
                "output": op.outputs[0].name,
                "op": op.operator_name.rpartition(".")[2],
                "ane_supported": "ane" in map(_unit, usage.supported_compute_devices),
                "preferred": _unit(usage.preferred_compute_device),
                "cost_weight": None if cost is None else cost.weight,
            }
        for nested in op.blocks:
            yield from _record_block(plan, nested)


def _unit(device: Any) -> str:
    from coremltools.models import compute_device

    if isinstance(device, compute_device.MLNeuralEngineComputeDevice):
        return "ane"
    return "gpu" if isinstance(device, compute_device.MLGPUComputeDevice) else "cpu"
