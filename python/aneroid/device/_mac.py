"""The Mac that Core ML runs on."""

import platform
import subprocess
from typing import Any

from aneroid._core import Error

# MLComputePlan came with macOS 14.4.
_FIRST_MACOS = (14, 4)
UNITS = ("cpu_only", "cpu_and_gpu", "cpu_and_ne", "all")

Record = dict[str, Any]


def require_units(units: str) -> None:
    """Raise an `Error` unless Core ML has compute units of this name."""
    if units not in UNITS:
        raise Error(f"unknown compute units {units!r}; the choices are {', '.join(UNITS)}")


def this_mac(task: str = "recording a plan") -> Record:
    """Return the chip and the OS, or raise an `Error` that says what `task` needs."""
    release = platform.mac_ver()[0] if platform.system() == "Darwin" else ""
    version = tuple(int(part) for part in release.split(".") if part)
    if version < _FIRST_MACOS:
        raise Error(f"{task} needs a Mac with macOS 14.4 or later")
    brand = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    if not brand.startswith("Apple "):
        raise Error(f"{task} needs Apple silicon, and this Mac has an {brand.strip()}")
    chip = "".join(brand.partition("(")[0].split()[1:]).lower()
    return {"chip": chip, "os": f"macos{version[0]}"}
