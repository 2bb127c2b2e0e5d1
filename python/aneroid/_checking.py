"""The tasks that look at a model without running it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from aneroid import _core
from aneroid.reports import CheckReport, InspectReport

PathName = str | PathLike[str]


def check(
    model: PathName,
    *,
    device: str = "",
    os: str = "",
    units: str = "",
    ignore: Sequence[str] = (),
) -> CheckReport:
    """Find what will go wrong on a device, and forecast placement and time.

    `device`, `os` and `units` are as for the command. `ignore` names rules not to run.
    """
    target = _core.Target(device, os, units)
    return CheckReport(_core.check(_core.open_model(model, []), target, ignore))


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
