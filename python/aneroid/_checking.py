"""The tasks that look at a model without running it."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from aneroid import _core
from aneroid.reports import CheckReport, Comparison, InspectReport

PathName = str | PathLike[str]


class CheckOptions(TypedDict, total=False):
    """The options of `aneroid check`, under the same names. No settings file is read unasked."""

    os: str
    units: str
    ignore: str | Sequence[str]
    fail_on: Literal["error", "warning"]
    budget_ms: float | None
    source: PathName
    config: PathName
    plan: PathName
    baseline: PathName
    write_baseline: PathName


def names(given: PathName | Sequence[PathName]) -> list[str]:
    """Return one name or path, or several, as a list."""
    several = [given] if isinstance(given, str | PathLike) else given
    return [fspath(name) for name in several if name]


def check(model: PathName, *, device: str = "", **options: Unpack[CheckOptions]) -> CheckReport:
    """Find what will go wrong on a device, and forecast placement and time."""
    reports = compare([model], device, **options).reports
    if len(reports) > 1:
        raise _core.Error("several devices were named; `aneroid.compare` takes several")
    return reports[0]


def compare(
    models: PathName | Sequence[PathName],
    devices: str | Sequence[str] = (),
    **options: Unpack[CheckOptions],
) -> Comparison:
    """Check each model for each device, and set the results side by side."""
    request = _core.CheckRequest()
    request.models = names(models)
    request.devices = names(devices)
    request.ignore = names(options.pop("ignore", ()))
    for name, value in options.items():
        if name not in CheckOptions.__annotations__:
            raise TypeError(f"there is no option {name!r}")
        if value is not None:
            setattr(request, name, fspath(value) if isinstance(value, PathLike) else value)
    return Comparison(_core.check(request))


def inspect(model: PathName) -> InspectReport:
    """List a model's methods, functions and ops."""
    return InspectReport(_core.inspect(_core.open_model(model, [])))


def mil_text(model: PathName) -> str:
    """Return the MIL text of each ML Program in a model."""
    return _core.mil_listing(_core.open_model(model, []))


def extract(model: PathName, output: PathName) -> list[Path]:
    """Write the Core ML models of a .pte into the new folder `output`, and return their folders."""
    return _core.extract(_core.open_model(model, []), output)


def explain(rule: str = "") -> str:
    """Return what a rule means and rests on, or the list of all rules."""
    return _core.explain(rule)
