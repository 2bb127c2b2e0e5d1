"""Run clang-tidy on the project's C++ files in parallel, skipping those that already passed.

Reading headers takes most of the time, so files are checked in the batches of the build. System
headers are not hashed: delete ~/.cache/aneroid-dev/tidy-passes after upgrading a library.
"""

import re
import subprocess
import sys
from pathlib import Path

from scripts.cpp_units import (
    ROOT,
    Passes,
    Unit,
    check_all,
    find_units,
    parse_selection,
    read,
    selected,
    succeeds,
)

BUILD = ROOT / "build"
SETTINGS = ROOT / ".clang-tidy"
CLANG_TIDY = Path(sys.executable).parent / "clang-tidy"
# misc-unused-using-decls and misc-unused-alias-decls see only the file that clang-tidy is given.
NEEDS_OWN_RUN = re.compile(rb"^\s*(using [\w:]*::[^=;]+;|namespace \w+ =)", re.MULTILINE)


def one_by_one(unit: Unit) -> list[Unit]:
    """Return a unit for each of its sources."""
    return [Unit((source,), unit.flags) for source in unit.sources]


def batches_of(sources: list[Path], unit: Unit) -> list[Unit]:
    """Return the runs that cover those of the unit's sources."""
    alone = tuple(source for source in sources if NEEDS_OWN_RUN.search(read(source)))
    together = tuple(source for source in sources if source not in alone)
    return one_by_one(Unit(alone, unit.flags)) + ([Unit(together, unit.flags)] if together else [])


def main() -> int:
    """Check the files that the command line selects, and return the exit status."""
    options = parse_selection(__doc__)
    units = find_units(BUILD)
    chosen = selected(units, options, {SETTINGS})
    # The rest of what it prints names the processor.
    version = re.findall(rb"version \S+", subprocess.check_output([CLANG_TIDY, "--version"]))
    passes = Passes("tidy", version[0] + read(SETTINGS))

    def check(unit: Unit) -> bool:
        with unit.as_file(BUILD) as file:
            # The build judges compiler warnings, and g++'s warning flags are not all clang's.
            if not succeeds([CLANG_TIDY, "--quiet", file, "--", *unit.flags, "-w"], BUILD):
                return False
        for part in one_by_one(unit):
            passes.add(part)
        return True

    stale = []
    for unit in units:
        parts = [part for part in one_by_one(unit) if part.sources[0] in chosen]
        stale += batches_of([part.sources[0] for part in parts if part not in passes], unit)
    return check_all(stale, check, len(chosen), options.jobs)


if __name__ == "__main__":
    sys.exit(main())
