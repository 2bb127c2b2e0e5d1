"""Compile every C++ source for arm64 macOS, on any machine, with warnings as errors.

It stops short of making code, so nothing is linked or run. clang, libc++ and the system's headers
come from the ziglang package, and the libraries' headers from conda-forge, through micromamba.
They are kept in ~/.cache/aneroid-dev; delete macos-tools-* there to get the newest.
"""

import hashlib
import shlex
import shutil
import sys
from pathlib import Path

from scripts.cpp_units import (
    CACHE,
    ROOT,
    Passes,
    Unit,
    check_all,
    find_units,
    parse_selection,
    selected,
    succeeds,
)

BUILD = ROOT / "build-macos"
TARGET = "arm64-apple-macos14"
ZIG = "ziglang==0.17.1"
# Their headers are the same on every platform, and flatc has to run on this one.
LIBRARIES = (
    "cli11>=2.7",
    "flatbuffers>=25.12",
    "fmt>=12.2",
    "gmock>=1.17",
    "gtest>=1.17",
    "libhwy>=1.4",
    "libjpeg-turbo>=3.1",
    "libpng>=1.6",
    "nlohmann_json>=3.12",
    "utfcpp>=4",
    "xxhash>=0.8.3",
    "zlib>=1.3.2",
)
# conda-forge has no protozero, its minizip is another library, and libexif hardly changes.
FROM_SYSTEM = ("libexif", "minizip", "protozero")
SYSTEM_INCLUDES = ("/usr/include", "/usr/local/include", "/opt/homebrew/include")
# What libc++'s own build would put in __config_site. With the availability annotations, a function
# that is newer than the target's macOS is an error, as it is with Apple's compiler.
LIBCXX_SETTINGS = (
    "ABI_NAMESPACE=__1",
    "ABI_VERSION=1",
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "HAS_FILESYSTEM",
    "HAS_LOCALIZATION",
    "HAS_MONOTONIC_CLOCK",
    "HAS_MUSL_LIBC=0",
    "HAS_RANDOM_DEVICE",
    "HAS_TERMINAL",
    "HAS_THREADS",
    "HAS_UNICODE",
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS",
    "HAS_WIDE_CHARACTERS",
    "PSTL_BACKEND_SERIAL",
)


def run(*command: str | Path) -> None:
    """Run one step of the setting up, and exit if it fails."""
    if not succeeds(command, ROOT):
        sys.exit(f"scripts/build-macos: this failed: {shlex.join(map(str, command))}")


def system_headers(name: str) -> Path:
    """Return the system's folder of headers of that name."""
    for folder in SYSTEM_INCLUDES:
        if (headers := Path(folder, name)).is_dir():
            return headers
    sys.exit(f"scripts/build-macos: the headers of {name} are missing; run scripts/setup")


def install_tools() -> Path:
    """Return the folder of the compiler and the headers, which the first run fills."""
    wanted = hashlib.sha256(repr((ZIG, LIBRARIES, FROM_SYSTEM)).encode()).hexdigest()
    tools = CACHE / f"macos-tools-{wanted[:12]}"
    if (tools / "installed").exists():
        return tools
    if not shutil.which("micromamba"):
        sys.exit("scripts/build-macos: install micromamba, which fetches the libraries' headers")
    print(f"Installing a compiler and headers for macOS into {tools}", flush=True)
    shutil.rmtree(tools, ignore_errors=True)
    create = ("micromamba", "create", "--yes", "--no-deps", "--override-channels", "-c")
    run(*create, "conda-forge", "-p", tools / "libraries", *LIBRARIES)
    run(*create, "conda-forge", "-p", tools / "python", "--platform", "osx-arm64", "python>=3.11")
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", tools, ZIG)
    for name in FROM_SYSTEM:
        shutil.copytree(system_headers(name), tools / "libraries/include" / name)
    (tools / "installed").touch()
    return tools


def write_compiler(tools: Path) -> Path:
    """Write a script that runs clang with macOS's headers and none of this machine's."""
    zig = tools / "ziglang"
    folders = ("libcxx/include", "libcxxabi/include", "include", "libc/include/any-darwin-any")
    headers = [zig / "lib" / folder for folder in folders]
    headers += (tools / "python/include").glob("python3.*")
    words = [str(zig / "zig"), "clang", f"--target={TARGET}", "-nostdinc"]
    words += [f"-isystem{folder}" for folder in headers]
    words += [f"-D_LIBCPP_{setting}" for setting in LIBCXX_SETTINGS]
    compiler = BUILD / "clang"
    BUILD.mkdir(exist_ok=True)
    compiler.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    compiler.chmod(0o755)
    return compiler


def configure(tools: Path, compiler: Path) -> None:
    """Have CMake choose the flags and the batches as on a Mac, and generate the headers."""
    settings = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_SYSTEM_PROCESSOR": "arm64",
        "CMAKE_C_COMPILER": compiler,
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_PREFIX_PATH": tools / "libraries",
        # Nothing can be linked here.
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_INSTALL_NAME_TOOL": "true",
        "Python_EXECUTABLE": sys.executable,
    } | {f"ANEROID_{option}": "ON" for option in ("BENCHMARKS", "PYTHON", "TESTS", "WERROR")}
    # CMake keeps the paths of the libraries that it has found.
    cache = BUILD / "CMakeCache.txt"
    if cache.exists() and str(tools) not in cache.read_text():
        cache.unlink()
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *definitions)
    run("cmake", "--build", BUILD, "--target", "schema_headers")


def main() -> int:
    """Compile the files that the command line selects, and return the exit status."""
    options = parse_selection(__doc__)
    tools = install_tools()
    compiler = write_compiler(tools)
    configure(tools, compiler)
    versions = sorted(path.name for path in tools.glob("*/conda-meta/*.json"))
    passes = Passes("macos", compiler.read_bytes() + repr(versions).encode())

    def check(unit: Unit) -> bool:
        with unit.as_file(BUILD) as file:
            if not succeeds([compiler, "-fsyntax-only", *unit.flags, file], BUILD):
                return False
        passes.add(unit)
        return True

    # A batch is compiled whole, as on a Mac, since a file may lean on what its neighbours include.
    units = find_units(BUILD)
    chosen = selected(units, options, {Path(__file__).resolve()})
    units = [unit for unit in units if chosen.intersection(unit.sources)]
    total = sum(len(unit.sources) for unit in units)
    return check_all([unit for unit in units if unit not in passes], check, total, options.jobs)


if __name__ == "__main__":
    sys.exit(main())
