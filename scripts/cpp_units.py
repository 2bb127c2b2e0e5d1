"""Find the project's C++ sources with their flags, and remember which have passed a check."""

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
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aneroid-dev"
QUOTED_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
PRECOMPILED_HEADER = re.compile(r' -include ("[^"]*|\S*)cmake_pch\.hxx"?')

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    """Sources that are compiled as one, and their flags."""

    sources: tuple[Path, ...]
    flags: Flags

    def files(self) -> set[Path]:
        """Return the sources and every file of the checkout that they depend on."""
        folders = tuple(path for path in self.include_folders() if path.is_relative_to(ROOT))
        found = set(self.sources)
        pending = list(self.sources)
        while pending:
            headers = included_by(pending.pop(), folders) - found
            found |= headers
            pending.extend(headers)
        if any(path.is_relative_to(sys.prefix) for path in self.include_folders()):
            found.add(ROOT / "requirements-dev.txt")  # It stands for the packages' headers.
        return found

    def include_folders(self) -> list[Path]:
        """Return the folders of the -I and -isystem flags."""
        return [Path(name) for name in re.findall(r"\0-(?:I|isystem)\0?([^\0]+)", self.words())]

    def words(self) -> str:
        """Return the flags as one text, each after a null."""
        return "".join(f"\0{flag}" for flag in self.flags)

    @contextmanager
    def as_file(self, folder: Path) -> Iterator[Path]:
        """Yield the lone source, or a temporary file in `folder` that includes them all."""
        if len(self.sources) == 1:
            yield self.sources[0]
            return
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix="batch-", suffix=".cpp") as file:
            file.writelines(f'#include "{source}"  // NOLINT\n' for source in self.sources)
            file.flush()
            yield Path(file.name)


class Passes:
    """The units that have passed one check, in any checkout of this user's.

    A pass is kept under a hash of the unit's files and flags, and of `tool`, which has to describe
    all else that the result depends on.
    """

    def __init__(self, name: str, tool: bytes) -> None:
        self._folder = CACHE / f"{name}-passes"
        self._tool = tool
        self._folder.mkdir(parents=True, exist_ok=True)

    def __contains__(self, unit: Unit) -> bool:
        return self._stamp(unit).exists()

    def add(self, unit: Unit) -> None:
        """Remember that `unit` has passed, unless it was edited since its files were first read."""
        if all(file.is_file() and file.read_bytes() == read(file) for file in unit.files()):
            self._stamp(unit).touch()

    def _stamp(self, unit: Unit) -> Path:
        digest = hashlib.sha256(self._tool + portable(unit.words()))
        for file in sorted(unit.files(), key=portable):
            digest.update(portable(file) + hashlib.sha256(read(file)).digest())
        return self._folder / digest.hexdigest()


def portable(text: str | Path) -> bytes:
    """Return `text` without the places of this checkout and of its Python environment."""
    return str(text).replace(sys.prefix, "<venv>").replace(str(ROOT), "<root>").encode()


@functools.cache
def read(file: Path) -> bytes:
    """Return a file's bytes, reading it once."""
    return file.read_bytes()


@functools.cache
def included_by(file: Path, folders: tuple[Path, ...]) -> frozenset[Path]:
    """Return what `file` includes in quotes, from beside it or from `folders`."""
    found = set()
    for name in QUOTED_INCLUDE.findall(read(file)):
        candidates = (folder / name.decode() for folder in (file.parent, *folders))
        if header := next(filter(Path.is_file, candidates), None):
            found.add(Path(os.path.normpath(header)))
    return frozenset(found)


def git_files(*arguments: str) -> set[Path]:
    """Return the existing files among those that a git command lists."""
    result = subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(2)  # git has said why.
    return {ROOT / name for name in result.stdout.splitlines() if (ROOT / name).is_file()}


def unit_of(entry: dict[str, str]) -> Unit:
    """Return the unit of one of CMake's commands: `COMPILER FLAGS -o OBJECT -c SOURCE`."""
    words = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
    file = Path(entry["file"])
    is_batch = file.parent.name == "Unity"
    names = map(os.fsdecode, QUOTED_INCLUDE.findall(read(file))) if is_batch else [str(file)]
    return Unit(tuple(Path(name).resolve() for name in names), tuple(words[1 : words.index("-o")]))


def delegate_unit(warnings: Sequence[str]) -> Unit:
    """Return the ExecuTorch backend, which is compiled on first use and not by CMake."""
    include = Path(sysconfig.get_path("purelib")) / "executorch" / "include"
    c10 = include / "executorch/runtime/core/portable_type/c10"
    flags = ("-std=c++17", "-DC10_USING_CUSTOM_GENERATED_MACROS", *warnings)
    return Unit(
        (ROOT / "python/aneroid/delegate/backend.cpp",),
        (*flags, f"-isystem{include}", f"-isystem{c10}"),
    )


def find_units(build: Path) -> list[Unit]:
    """Return every C++ source of the project, whether or not `build` compiles it."""
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing; run ./test first")
    built = [unit_of(entry) for entry in json.loads(database.read_text())]
    # Optional targets, such as examples and fuzzers, borrow the flags of the tests.
    tests = [unit.flags for unit in built if unit.sources[0].is_relative_to(ROOT / "tests")]
    borrowed = max(tests, key=len, default=("-std=c++20", f"-I{ROOT / 'src'}"))
    built.append(delegate_unit([flag for flag in borrowed if flag.startswith("-W")]))
    left = git_files("ls-files", "--cached", "--others", "--exclude-standard", "*.cpp")
    units = []
    for unit in built:
        if sources := tuple(source for source in unit.sources if source in left):
            units.append(Unit(sources, unit.flags))
            left -= set(sources)
    return units + [Unit((source,), borrowed) for source in sorted(left)]


def parse_selection(description: str | None) -> argparse.Namespace:
    """Read the command line that chooses the sources to check."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("files", nargs="*", type=Path, help="only these files or folders")
    parser.add_argument(
        "--changed", nargs="?", const="main", metavar="REF", help="only what differs from REF"
    )
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count(), help="how many at once")
    return parser.parse_args()


def selected(units: Sequence[Unit], options: argparse.Namespace, settings: set[Path]) -> set[Path]:
    """Return the sources that `options` choose. A change to `settings` concerns them all."""
    alone = [Unit((source,), unit.flags) for unit in units for source in unit.sources]
    if options.files:
        chosen = [path.resolve() for path in options.files]
        alone = [unit for unit in alone if any(map(unit.sources[0].is_relative_to, chosen))]
        if not alone:
            sys.exit("there is no C++ source among those files")
    if options.changed:
        changed = git_files("diff", "--name-only", "--merge-base", options.changed)
        changed |= git_files("ls-files", "--others", "--exclude-standard")
        is_general = changed & settings or any(map(sets_flags, changed))
        alone = [unit for unit in alone if is_general or changed & unit.files()]
    return {unit.sources[0] for unit in alone}


def sets_flags(file: Path) -> bool:
    """Return whether `file` may change flags or generated headers."""
    return file.name == "CMakeLists.txt" or file.suffix in (".cmake", ".fbs")


def succeeds(command: Sequence[str | Path], folder: Path) -> bool:
    """Run `command` in `folder`, and print its output if it fails."""
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def check_all(stale: Sequence[Unit], check: Callable[[Unit], bool], total: int, jobs: int) -> int:
    """Check the units in parallel, of `total` sources in all, and return the exit status."""
    # Largest first, so that no core idles through one long unit at the end.
    units = sorted(stale, key=lambda unit: -sum(len(read(source)) for source in unit.sources))
    with ThreadPoolExecutor(jobs) as pool:
        failures = list(pool.map(check, units)).count(False)
    checked = sum(len(unit.sources) for unit in units)
    print(
        f"{checked} sources checked in {len(units)} batches, of which {failures} failed; "
        f"{total - checked} had passed before"
    )
    return 1 if failures else 0
