"""The results of Aneroid's tasks. `str` gives the command's text, and `data` its JSON."""

import html
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from aneroid import _core


class _NativeReport(Protocol):
    def json(self) -> str: ...
    def text(self) -> str: ...


_Native = TypeVar("_Native", bound=_NativeReport)
_Checked = TypeVar("_Checked", _core.CheckReport, _core.Comparison)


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
    cost_ms: float
    accepted: bool


def _finding(record: dict[str, Any]) -> Finding:
    fields = {name: record[name] for name in Finding.__annotations__}
    fields["source"] = record["source"] and SourceLine(**record["source"])
    return Finding(**fields)


class _Rendered:
    """Stands in for a native report, which cannot be pickled, with all that it can be asked for."""

    def __init__(self, native: Any) -> None:
        forms = ("json", "text", "html", "sarif")
        self._forms = {form: getattr(native, form)() for form in forms if hasattr(native, form)}
        is_several = isinstance(native, _core.Comparison)
        self._parts = [_Rendered(native.at(i)) for i in range(len(native))] if is_several else []

    def json(self) -> str:
        return str(self._forms["json"])

    def text(self) -> str:
        return str(self._forms["text"])

    def html(self) -> str:
        return str(self._forms["html"])

    def sarif(self) -> str:
        return str(self._forms["sarif"])

    def at(self, index: int) -> "_Rendered":
        return self._parts[index]

    def __len__(self) -> int:
        return len(self._parts)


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

    def __reduce__(self) -> tuple[Any, ...]:
        native = self._native
        return type(self), (native if isinstance(native, _Rendered) else _Rendered(native),)


def framed(page: str) -> str:
    """Return a page as a notebook can show it, apart from the notebook's own styles and scripts."""
    return (
        '<iframe title="Aneroid report" sandbox="allow-scripts allow-popups" '
        f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
    )


class _Checks(Report[_Checked]):
    def html(self) -> str:
        """Return the page that `--html` writes."""
        return self._native.html()

    def sarif(self) -> str:
        """Return the log that `--format sarif` prints."""
        return self._native.sarif()

    def _repr_html_(self) -> str:
        return framed(self.html())


class CheckReport(_Checks[_core.CheckReport]):
    """Findings and forecasts. It is true if the check passes."""

    @property
    def findings(self) -> list[Finding]:
        """The most severe first."""
        return [_finding(record) for record in self.data["findings"]]

    @property
    def programs(self) -> list[dict[str, Any]]:
        """The forecast for each Core ML function: its time, ops and segments."""
        return list(self.data["programs"])

    @property
    def ms(self) -> float:
        """The forecast time of the model's slowest method or function."""
        return float(self.data["ms"])

    @property
    def ok(self) -> bool:
        """Whether the command would exit 0."""
        return bool(self.data["passes"])

    def __bool__(self) -> bool:
        return self.ok


class Comparison(_Checks[_core.Comparison]):
    """The checks of several models or devices. It is true if all pass."""

    @cached_property
    def reports(self) -> list[CheckReport]:
        """One for each model and device, with the models outermost."""
        return [CheckReport(self._native.at(i)) for i in range(len(self._native))]

    @property
    def ok(self) -> bool:
        """Whether the command would exit 0."""
        return all(report.ok for report in self.reports)

    def __bool__(self) -> bool:
        return self.ok


class InspectReport(Report[_core.InspectReport]):
    """A model's methods, functions and ops."""

    @property
    def op_counts(self) -> dict[str, int]:
        """How often each type of op occurs, over all functions and nested blocks."""
        return dict(self.data["op_counts"])


class Mismatch(_core.Error):
    """A model that `fix` or `compile` made failed its check, so it was not written."""

    def __init__(self, report: "Report[Any]") -> None:
        super().__init__(repr(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,), self.__dict__


class _Judged(Report[_Native]):
    @property
    def verdict(self) -> str:
        """One of "agrees", "disagrees" and "not-judged"."""
        return str(self.data["verdict"])


class _Written(_Judged[_Native]):
    @property
    def path(self) -> Path:
        """The model that was written."""
        return Path(self.data["output"])

    @property
    def repairs(self) -> list[str]:
        """The rules whose repairs were applied."""
        return [repair["rule"] for repair in self.data["repairs"] if repair["applied"]]

    @property
    def findings(self) -> list[Finding]:
        """What `check` still finds in it."""
        return [_finding(record) for record in self.data["after"]["findings"]]

    @property
    def kernels(self) -> list[str]:
        """The portable kernels that were added, which an app must link."""
        return list(self.data["kernels"])

    def require_written(self) -> Self:
        """Raise `Mismatch` if the model failed its check."""
        if not self.data["written"]:
            raise Mismatch(self)
        return self


class FixReport(_Written[_core.FixReport]):
    """The repairs, the runs that checked them, and the forecasts before and after."""

    def html(self) -> str:
        """Return the page that `--html` writes."""
        return self._native.html()

    def _repr_html_(self) -> str:
        return framed(self.html())


class CompileReport(_Written[_core.CompileReport]):
    """How the compiled model compares with its source, and what became of its weights."""

    def html(self) -> str:
        """Return the page that `--html` writes."""
        return self._native.html()


class VerifyReport(_Judged[_core.VerifyReport]):
    """How a model's outputs compare. It is true if they agree."""

    @property
    def ok(self) -> bool:
        """Whether the command would exit 0."""
        return bool(self.data["passes"])

    @property
    def cause(self) -> dict[str, Any] | None:
        """On a mismatch, its `kind`, and the first wrong value in the `reference` and `model`."""
        return dict(self.data["cause"]) if self.data["cause"] else None

    def __bool__(self) -> bool:
        return self.ok


class ReduceReport(Report[_core.ReduceReport]):
    """How far a model was shrunk."""
