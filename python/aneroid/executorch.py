"""Lower programs with `Partitioner`, and run Core ML `.pte` files in ExecuTorch on Linux.

Example::

    import aneroid.executorch
    from executorch.runtime import Runtime

    aneroid.executorch.enable()
    outputs = Runtime.get().load_program("model.pte").load_method("forward").execute(inputs)
"""

import ctypes
import hashlib
import importlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aneroid._partitioner import Partitioner

__all__ = ["DelegateError", "Partitioner", "enable"]

_SOURCES = Path(__file__).resolve().parent / "delegate"
_FLAGS = (
    "-std=c++17",
    "-O1",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    # The definitions in the wheel's executorch-config.cmake.
    "-DC10_USING_CUSTOM_GENERATED_MACROS",
    "-DET_EVENT_TRACER_ENABLED",
)

_lock = threading.Lock()
_enabled = False


class DelegateError(RuntimeError):
    """The delegate could not be built or registered; the message says why."""


def enable() -> None:
    """Register Aneroid's runtime as ExecuTorch's `CoreMLBackend`. Further calls do nothing.

    The first use with each ExecuTorch version compiles one small file with `$CXX` (else `c++`)
    and keeps the result in `$XDG_CACHE_HOME/aneroid` (else `~/.cache/aneroid`).

    When a model later fails to load or run, ExecuTorch raises an error that holds only a code;
    the cause is on stderr.

    Raises:
        DelegateError: ExecuTorch or a compiler is missing, or this is not Linux.
    """
    global _enabled
    with _lock:
        if _enabled:
            return
        _require_linux()
        root, version = _load_executorch()
        library = _cached_library_path(version)
        if not library.exists():
            _compile(root, version, library)
        _register(library)
        _enabled = True


def __getattr__(name: str) -> object:
    # It needs ExecuTorch's exporter, which is slow to import and not needed to run a model.
    if name == "Partitioner":
        return importlib.import_module("aneroid._partitioner").Partitioner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _require_linux() -> None:
    system = platform.system()
    if system == "Darwin":
        raise DelegateError(
            "on macOS the name CoreMLBackend belongs to Apple's delegate, which ExecuTorch uses "
            "without this call; `aneroid run` runs the model on Aneroid's runtime"
        )
    if system != "Linux":
        raise DelegateError(f"the delegate needs Linux, and this is {system}")


def _load_executorch() -> tuple[Path, str]:
    """Load ExecuTorch's runtime into the process; return its folder and its exact version."""
    try:
        importlib.import_module("executorch.runtime")
        about = importlib.import_module("executorch.version")
    except ImportError as error:
        raise DelegateError(
            f"cannot import ExecuTorch ({error}); install it with `pip install executorch`"
        ) from error
    root = Path(str(about.__file__)).parent
    if not (root / "lib" / "libexecutorch.so").exists():
        raise DelegateError(
            f"ExecuTorch {about.__version__} in {root} has no lib/libexecutorch.so to register a "
            "backend with; install the wheel of version 1.5.1 or later"
        )
    return root, f"{about.__version__}-{(about.git_version or 'unknown')[:12]}"


def _cached_library_path(version: str) -> Path:
    digest = hashlib.sha256(repr((_FLAGS, platform.machine(), platform.libc_ver())).encode())
    for name in ("abi.h", "backend.cpp"):
        digest.update((_SOURCES / name).read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "aneroid" / f"delegate-{version}-{digest.hexdigest()[:16]}.so"


def _find_compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise DelegateError(f"CXX names the compiler {chosen[0]}, which was not found")
        return chosen
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise DelegateError("building the delegate needs a C++ compiler; install g++ or set CXX")


def _compile(root: Path, version: str, library: Path) -> None:
    """Build `library`, which appears by rename so that no other process loads half of it."""
    include = root / "include"
    # No run path is recorded: the library binds to the libexecutorch.so that is already loaded,
    # so one cached copy serves every environment with this version.
    command = [
        *_find_compiler(),
        *_FLAGS,
        f"-I{include}",
        f"-I{include / 'executorch/runtime/core/portable_type/c10'}",
        str(_SOURCES / "backend.cpp"),
        f"-L{root / 'lib'}",
        "-lexecutorch",
    ]
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            built = Path(scratch) / library.name
            subprocess.run([*command, "-o", built], capture_output=True, text=True, check=True)
            built.replace(library)
    except subprocess.CalledProcessError as error:
        raise DelegateError(
            f"the delegate does not compile against ExecuTorch {version}:\n"
            f"{shlex.join(command)}\n{error.stderr}"
        ) from None
    except OSError as error:
        raise DelegateError(
            f"cannot build the delegate in {library.parent} ({error}); "
            "XDG_CACHE_HOME chooses another folder"
        ) from error


def _register(library: Path) -> None:
    try:
        register = ctypes.CDLL(str(library)).aneroid_register_backend
    except (OSError, AttributeError) as error:
        raise DelegateError(f"cannot load {library} ({error}); delete it to rebuild it") from error
    register.argtypes = [ctypes.c_void_p]
    register.restype = ctypes.c_char_p
    core = importlib.import_module("aneroid._core")
    if reason := register(core.delegate_api()):
        raise DelegateError(f"cannot register CoreMLBackend: {reason.decode()}")
