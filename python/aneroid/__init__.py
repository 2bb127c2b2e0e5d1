"""Check, repair, compile, run and verify Core ML programs for the Apple Neural Engine.

Bad input raises `Error`, whose message names the file and the cause.
"""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from aneroid import _core
from aneroid._checking import check, compare, explain, extract, inspect, mil_text
from aneroid._compiling import compile, supported_ops
from aneroid._core import Error
from aneroid._interface import Image
from aneroid._running import Session, fix, reduce, run, verify
from aneroid.reports import (
    CheckReport,
    Comparison,
    CompileReport,
    Finding,
    FixReport,
    InspectReport,
    Mismatch,
    ReduceReport,
    VerifyReport,
)

__version__ = _core.version
_core.use_python(sys.executable or "", str(Path(__file__).parent.parent))

__all__ = [
    "CheckReport",
    "Comparison",
    "CompileReport",
    "Error",
    "Finding",
    "FixReport",
    "Image",
    "InspectReport",
    "Mismatch",
    "ReduceReport",
    "Session",
    "VerifyReport",
    "check",
    "compare",
    "compile",
    "explain",
    "extract",
    "fix",
    "inspect",
    "mil_text",
    "reduce",
    "run",
    "supported_ops",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    # These need packages that are optional and slow to import.
    if name in {"chat", "coremltools", "device", "executorch", "export"}:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
