"""The results of Aneroid's tasks. `str` gives the command's text, and `data` its JSON."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from aneroid import _core

_Native = TypeVar("_Native", bound="_core._Report")


@dataclass(frozen=True)
class SourceLine:
    """The line of PyTorch code that an op came from."""

    file: str
    line: int


@dataclass(frozen=True)
class Finding:
    """One cause of trouble, with every op that has it."""

    rule: str
    severity: str
    effect: str
    evidence: str
    message: str
    remedy: str
    program: str
    ops: list[int]
    source: SourceLine | None
    repair: str | None


def _finding(record: dict[str, Any]) -> Finding:
    fields = {name: record[name] for name in Finding.__annotations__}
    return Finding(**fields | {"source": record["source"] and SourceLine(**record["source"])})


class Report(Generic[_Native]):
    """What every result has."""

    def __init__(self, native: _Native) -> None:
        self._native = native

    @cached_property
    def data(self) -> dict[str, Any]:
        """The record that `--format json` prints."""
        return dict(json.loads(self._native.json()))

    def __repr__(self) -> str:
        return self._native.text()


class CheckReport(Report[_core.CheckReport]):
    """Findings and forecasts."""

    @property
    def findings(self) -> list[Finding]:
        """The most severe first."""
        return [_finding(record) for record in self.data["findings"]]

    @property
    def programs(self) -> list[dict[str, Any]]:
        """The forecast for each Core ML function: its time, ops and segments."""
        return list(self.data["programs"])

    @property
    def ok(self) -> bool:
        """Whether there is no finding of severity `error`."""
        return all(finding.severity != "error" for finding in self.findings)


class InspectReport(Report[_core.InspectReport]):
    """A model's methods, functions and ops."""

    @property
    def op_counts(self) -> dict[str, int]:
        """How often each type of op occurs, over all functions and nested blocks."""
        return dict(self.data["op_counts"])
