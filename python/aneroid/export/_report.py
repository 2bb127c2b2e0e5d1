"""The result of an export."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aneroid.reports import CompileReport, Finding

MEASURED = "The written file against PyTorch, run on this machine"
_WIDTH = 80


@dataclass(repr=False)
class ExportReport:
    """The compiler's report, and what the written file does in its task's own terms."""

    task: str
    compiled: CompileReport
    #: Of the written file against PyTorch, on this machine.
    measures: dict[str, float] = field(default_factory=dict)
    #: What else the task has to say, such as a sample or the files that go with the model.
    details: dict[str, Any] = field(default_factory=dict)
    sections: dict[str, list[str]] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        """The model that was written."""
        return self.compiled.path

    @property
    def verdict(self) -> str:
        """Either "agrees" or "not-judged"."""
        return self.compiled.verdict

    @property
    def findings(self) -> list[Finding]:
        """What `check` finds in the file."""
        return self.compiled.findings

    @property
    def kernels(self) -> list[str]:
        """The portable kernels that an app must link."""
        return self.compiled.kernels

    @property
    def data(self) -> dict[str, Any]:
        """The record that `--format json` prints."""
        own = {"task": self.task, "measures": self.measures, **self.details}
        return self.compiled.data | {"export": own}

    def ship_with(self, files: list[Path], *remarks: str) -> None:
        """Name the files that were written beside the model."""
        self.details["files"] = [str(file) for file in files]
        self.sections["For the app"] = [f"Ship it with {' and '.join(map(str, files))}.", *remarks]

    def __repr__(self) -> str:
        lines = [repr(self.compiled).rstrip("\n")]
        for heading, items in self.sections.items():
            lines.append(heading)
            lines += [_item(item) for item in items]
        return "\n".join(lines) + "\n"


def printable(text: str) -> str:
    """Return a model's or a checkpoint's text without the characters that control a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in text)


def _item(text: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
