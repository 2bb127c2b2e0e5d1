"""Check, repair, compile, run and verify Core ML programs for the Apple Neural Engine.

Bad input raises `Error`, whose message names the file and the cause.
"""

import importlib
from types import ModuleType

from aneroid import _core
from aneroid._checking import check, compare, explain, extract, inspect, mil_text
from aneroid._core import Error
from aneroid.reports import CheckReport, Comparison, Finding, InspectReport

__version__ = _core.version

__all__ = [
    "CheckReport",
    "Comparison",
    "Error",
    "Finding",
    "InspectReport",
    "check",
    "compare",
    "explain",
    "extract",
    "inspect",
    "mil_text",
]


def __getattr__(name: str) -> ModuleType:
    # These need packages that are optional and slow to import.
    if name in {"coremltools", "device", "executorch"}:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
