"""Has Core ML judge every form that the compiler emits, and writes down what it says."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from aneroid import _core
from aneroid._checking import PathName, inspect
from aneroid.device._mac import UNITS
from aneroid.device._verifying import DeviceReport, runtime_in_use, verify


def record_forms(
    output: PathName,
    *,
    units: str | Sequence[str] = UNITS,
    only: Sequence[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> list[DeviceReport]:
    """Compile small models that hold every form, verify each, and write a line for each.

    It needs PyTorch. The file is written after each model, so it outlives a crash in Core ML. It
    holds the chip, the OS and the results, and nothing else of this machine.
    """
    from aneroid.device import _forms

    runtime_in_use()  # For its error, before any work.
    for name in set(only) - set(_forms.FORMS):
        raise _core.Error(f"there is no form {name!r}; there are {', '.join(_forms.FORMS)}")
    reports, lines = [], []
    for name in only or _forms.FORMS:
        progress(f"compiling {name}")
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"{name}.pte")
            steps = _forms.compile_form(name, path)
            reports.append(verify(path, steps, units=units, progress=progress))
            found = {"aneroid": _core.version, "ops": sorted(inspect(path).op_counts)}
        lines.append(json.dumps(reports[-1].data | found) + "\n")
        _core.write_recording(Path(output), "".join(lines))
    return reports
