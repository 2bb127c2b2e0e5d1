"""Runs a model under Core ML on each compute unit, and finds where it parts from Aneroid's run."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aneroid import _arrays, _core
from aneroid import coremltools as stand_in
from aneroid._checking import PathName, names
from aneroid.device._mac import UNITS, Record, require_units, this_mac

# Core ML compiles the model once for each round of the search, with this many more outputs.
_PROBES = 32
_STAND_IN = "aneroid"


@dataclass(frozen=True, repr=False)
class DeviceReport:
    """A verdict for each Core ML function on each compute unit. It is true if all agree."""

    data: Record

    @property
    def verdict(self) -> str:
        """One of "agrees", "disagrees" and "not-judged"."""
        verdicts = {run["verdict"] for run in self.data["runs"]}
        if "disagrees" in verdicts:
            return "disagrees"
        return "agrees" if verdicts == {"agrees"} else "not-judged"

    def __bool__(self) -> bool:
        return self.verdict == "agrees"

    def __repr__(self) -> str:
        data = self.data
        where = "Aneroid's stand-in for Core ML, so on no Apple hardware"
        where = (
            where if data["runtime"] == _STAND_IN else f"Core ML on {data['chip']}, {data['os']}"
        )
        return "\n".join([f"{data['file']!r} under {where}:", *map(_line, data["runs"])])


def _line(run: Record) -> str:
    line = f"  {run['program']!r} on {run['units']}: {run['verdict'].replace('-', ' ')}"
    reasons = [output["mismatch"] or output["not_judged"] for output in run["outputs"]]
    reason = run["failure"] or next(filter(None, reasons), None)
    line += f": {' '.join(reason.split())}" if reason else ""
    first = run["first_to_part"]
    return line + (
        f". The first value to part is {first['name']!r}, of {first['op']}" if first else ""
    )


def runtime_in_use() -> Record:
    """Return what will run the models, or raise an `Error` if nothing can."""
    if stand_in.is_enabled():
        return {"runtime": _STAND_IN}
    return {"runtime": "core-ml", **this_mac("running a model under Core ML")}


def _feature_value(feature: Any, array: Any) -> Any:
    if feature.type.WhichOneof("Type") != "imageType":
        return array.astype(np.int32 if array.dtype.kind in "iu" else np.float32)
    image = feature.type.imageType
    kinds = {image.RGB: "rgb", image.BGR: "bgr", image.GRAYSCALE: "gray"}
    return stand_in.image_of(kinds.get(image.colorSpace, "gray_half"), array[0], alpha=False)


def _output_array(value: Any) -> Any:
    if isinstance(value, dict):
        return np.array(list(value.values()), np.float32)
    if hasattr(value, "mode"):
        raise _core.Error("an output is an image, which Core ML rounds to whole numbers")
    return np.asarray(value)


def _predict(package: Path, steps: list[_core.Step], units: str) -> list[Record]:
    from coremltools import ComputeUnit
    from coremltools.models import MLModel

    model = MLModel(str(package), compute_units=ComputeUnit[units.upper()])
    description = model.get_spec().description
    features = {feature.name: feature for feature in description.input}
    state = model.make_state() if description.state else None
    results = []
    for step in steps:
        given = {name: _feature_value(features[name], x) for name, x in step.arrays().items()}
        got = model.predict(given, state=state)
        kept = [feature.name for feature in description.output]
        results.append({k: _output_array(got[k]) for k in kept if not isinstance(got[k], str)})
    return results


class _Comparison:
    """One function on one compute unit."""

    def __init__(
        self, model: _core.Model, function: _core.ProbedFunction, units: str, scratch: Path
    ) -> None:
        self._model, self._function, self._units = model, function, units
        self._package = scratch / "probe.mlpackage"

    def record(self) -> Record:
        """Return the verdict, with the first value that parts if there is one."""
        record: Record = {"program": self._function.site.name, "units": self._units}
        record |= {"verdict": "not-judged", "outputs": [], "failure": None, "first_to_part": None}
        if not self._function.inputs:
            return record | {"failure": "no method gave it inputs"}
        try:
            report = self._judge([])
        except RuntimeError as error:  # What Core ML raises for a model that it cannot run.
            return record | {"verdict": "disagrees", "failure": str(error)}
        except _core.Error as error:
            return record | {"failure": str(error)}
        first = self._first_to_part() if report["verdict"] == "disagrees" else None
        found = {"verdict": report["verdict"], "outputs": report["outputs"], "first_to_part": first}
        return record | found

    def _judge(self, values: list[str]) -> Record:
        inputs = self._function.inputs
        _core.write_probe(self._model, self._function.site, values, self._package)
        outputs = _arrays.steps(_predict(self._package, inputs, self._units), "output")
        report = _core.judge_outputs(_core.open_model(self._package, []), inputs, outputs)
        return dict(json.loads(report.json()))

    def _first_to_part(self) -> Record | None:
        """Narrow the values down to one. None if the fault goes away once they are outputs."""
        values = _core.probe_values(self._model, self._function.site)
        suspects = range(len(values))
        while suspects:
            stride = -(-len(suspects) // _PROBES)
            probes = list(suspects[::-stride])[::-1]
            try:
                outputs = self._judge([values[i][1] for i in probes])["outputs"]
            except RuntimeError:
                return None
            own = max(output["output"] for output in outputs) + 1 - len(probes)
            wrong = [o["output"] - own for o in outputs if o["mismatch"] and o["output"] >= own]
            if not wrong:
                return None
            last = probes[min(wrong)]
            if stride == 1:
                return dict(zip(("op", "name"), values[last], strict=True))
            suspects = range(max(suspects.start, last - stride + 1), last + 1)
        return None


def verify(
    model: PathName,
    inputs: _arrays.Steps | None = None,
    *,
    units: str | Sequence[str] = UNITS,
    method: str = "",
    data: PathName | Sequence[PathName] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> DeviceReport:
    """Run each Core ML function of `model` on this Mac, and compare with Aneroid's run in fp32.

    `inputs` are for `method`, as in `aneroid.verify`; other methods get generated ones. A function
    inside a .pte is given what it gets when Aneroid runs the method.
    """
    chosen = units.split(",") if isinstance(units, str) else list(units)
    for name in chosen:
        require_units(name)
    opened = _core.open_model(model, names(data))
    header = {"file": Path(model).name, **runtime_in_use()}
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        for function in _core.probe_functions(opened, method, _arrays.steps(inputs)):
            for name in chosen:
                progress(f"running {function.site.name!r} on {name}")
                runs.append(_Comparison(opened, function, name, Path(scratch)).record())
    return DeviceReport(header | {"runs": runs})
