"""Run clang-tidy on the project's C++ files in parallel, skipping those that already passed.

A pass is remembered under a hash of the file, the project headers that it reaches, its flags, the
settings and the tool's version. System headers are not hashed: delete build/tidy-cache after
upgrading a library.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = BUILD / "tidy-cache"
SETTINGS = ROOT / ".clang-tidy"
CLANG_TIDY = Path(sys.executable).parent / "clang-tidy"
QUOTED_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
PRECOMPILED_HEADER = re.compile(r' -include ("[^"]*|\S*)cmake_pch\.hxx"?')
# The build judges compiler warnings, and g++'s warning flags are not all known to clang.
EXTRA_FLAGS = ("-w",)

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    """A source file and the flags that it is compiled with."""

    source: Path
    flags: Flags

    def files(self) -> set[Path]:
        """Return the source and every header that it reaches by quoted includes."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        found = {self.source}
        pending = [self.source]
        while pending:
            file = pending.pop()
            for name in QUOTED_INCLUDE.findall(read(file)):
                candidates = (folder / name.decode() for folder in (file.parent, *folders))
                header = next((path.resolve() for path in candidates if path.is_file()), None)
                if header and header not in found:
                    found.add(header)
                    pending.append(header)
        return found

    def stamp(self) -> Path:
        """Return the file whose existence says that this exact input has passed."""
        digest = hashlib.sha256(repr((tool_version(), self.source, self.flags)).encode())
        for file in (SETTINGS, *sorted(self.files())):
            digest.update(hashlib.sha256(read(file)).digest())
        return CACHE / digest.hexdigest()


@functools.cache
def read(file: Path) -> bytes:
    """Return a file's bytes, reading it once."""
    return file.read_bytes()


@functools.cache
def tool_version() -> bytes:
    """Return clang-tidy's description of itself."""
    return subprocess.check_output([CLANG_TIDY, "--version"])


def git_files(*arguments: str) -> set[Path]:
    """Return the existing files among those that a git command lists."""
    names = subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()
    return {ROOT / name for name in names if (ROOT / name).is_file()}


def compiler_flags(command: str) -> Flags:
    """Return the flags of one of CMake's commands: `COMPILER FLAGS -o OBJECT -c SOURCE`."""
    words = shlex.split(PRECOMPILED_HEADER.sub("", command))
    return tuple(words[1 : words.index("-o")])


def delegate_flags() -> Flags:
    """Return flags for the ExecuTorch backend, which is compiled on first use and not by CMake."""
    include = Path(sysconfig.get_path("purelib")) / "executorch" / "include"
    c10 = include / "executorch/runtime/core/portable_type/c10"
    return (
        "-std=c++17",
        "-DC10_USING_CUSTOM_GENERATED_MACROS",
        f"-isystem{include}",
        f"-isystem{c10}",
    )


def find_units() -> list[Unit]:
    """Return every C++ source of the project, whether or not this build compiles it."""
    database = BUILD / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing; run ./test first")
    flags = {
        Path(entry["file"]).resolve(): compiler_flags(entry["command"])
        for entry in json.loads(database.read_text())
    }
    # Optional targets, such as benchmarks and fuzzers, borrow the flags of the tests.
    tests = [value for source, value in flags.items() if source.is_relative_to(ROOT / "tests")]
    borrowed = max(tests, key=len, default=("-std=c++20", f"-I{ROOT / 'src'}"))
    flags[ROOT / "python/aneroid/delegate/backend.cpp"] = delegate_flags()
    sources = git_files("ls-files", "--cached", "--others", "--exclude-standard", "*.cpp")
    return [
        Unit(source, (*flags.get(source, borrowed), *EXTRA_FLAGS)) for source in sorted(sources)
    ]


def check(unit: Unit) -> bool:
    """Run clang-tidy on one unit, print its complaints, and return whether it passed."""
    command = [str(CLANG_TIDY), "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    unit.stamp().touch()
    return True


def main() -> int:
    """Check the files that the command line selects, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="only these files or folders")
    parser.add_argument(
        "--changed", nargs="?", const="main", metavar="REF", help="only what differs from REF"
    )
    options = parser.parse_args()

    units = find_units()
    if options.files:
        chosen = [path.resolve() for path in options.files]
        units = [unit for unit in units if any(map(unit.source.is_relative_to, chosen))]
        if not units:
            parser.error("there is no C++ source among those files")
    if options.changed:
        changed = git_files("diff", "--name-only", "--merge-base", options.changed)
        changed |= git_files("ls-files", "--others", "--exclude-standard")
        units = [unit for unit in units if changed & {SETTINGS, *unit.files()}]

    CACHE.mkdir(exist_ok=True)
    stale = [unit for unit in units if not unit.stamp().exists()]
    # Largest first, so that no core idles through one long file at the end.
    stale.sort(key=lambda unit: len(read(unit.source)), reverse=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(check, stale)).count(False)
    print(f"{len(stale)} checked, {len(units) - len(stale)} cached, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
