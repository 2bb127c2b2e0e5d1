"""Times each task as its work grows tenfold. docs/performance.md gives the method."""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import growth_models as models
import numpy as np
from command_timing import ROOT, made, measure

import aneroid

MOST_GROWTH = 12
MOST_CHECK_MS, MOST_CHECK_MB = 100, 64
OPS = (2500, 25000)
WIDTHS = (1265, 4000)  # 77 MB and 768 MB.
INPUTS = (100, 1000)


class Files(NamedTuple):
    """The files of one size, which are made when they are first asked for."""

    folder: Path
    size: int

    def __call__(self, make: Callable[[int, Path], None], suffix: str = "") -> Path:
        """The file that one of growth_models' functions makes."""
        path = self.folder / f"{make.__name__}-{self.size}{suffix}"
        return made(path, lambda path: make(self.size, path))

    def out(self, suffix: str) -> Path:
        """A place for a result."""
        return self.folder / f"out-{self.size}{suffix}"


class Case(NamedTuple):
    """One row: the command that `arguments` gives for each of two sizes."""

    grows: str
    sizes: tuple[int, int]
    arguments: Callable[[Files], list[object]]
    exits: int = 0


def fix(make: Callable[[int, Path], None], suffix: str, *more: str) -> Callable[[Files], list]:
    """The arguments that repair the model of `make`."""
    result = ".pte" if suffix == ".pte" else ".mlpackage"
    return lambda f: ["fix", f(make, suffix), "-o", f.out(result), *more]


def compile_(make: Callable[[int, Path], None]) -> Callable[[Files], list]:
    """The arguments that compile the program of `make`."""
    return lambda f: ["compile", f(make, ".pt2"), "-o", f.out(".pte")]


def verify(make: Callable, reference: Callable) -> Callable[[Files], list]:
    """The arguments that compare two models."""
    return lambda f: ["verify", f(make, ".mil"), "--against", f(reference, ".mil")]


def run_steps(f: Files) -> list[object]:
    """The arguments that run one small model on many files."""
    model = Files(f.folder, 1)(models.inputs, ".mil")
    steps = sorted(f(models.steps).iterdir())
    outputs = [f.out(f"-{step.name}") for step in steps]
    return ["run", model, "--inputs", *steps, "--outputs", *outputs]


def run_inputs(f: Files) -> list[object]:
    """The arguments that run a model of many inputs once."""
    model, arrays = f(models.compiled_sum, ".pte"), f(models.rows, ".npz")
    return ["run", model, "--inputs", arrays, "--outputs", f.out(".npz")]


def verify_inputs(f: Files) -> list[object]:
    """The arguments that compare that model with its source."""
    return ["verify", f(models.compiled_sum, ".pte"), "--against", f(models.exported_sum, ".pt2")]


INTERFACE = ("--allow", "interface")
CASES = [
    Case("ops", OPS, lambda f: ["check", f(models.converted_blocks, ".mlpackage")]),
    Case("ops", OPS, fix(models.converted_blocks, ".mlpackage")),
    Case("ops", OPS, compile_(models.exported_chain)),
    Case("weights", WIDTHS, lambda f: ["check", f(models.converted_weights, ".pte")]),
    Case("weights", WIDTHS, fix(models.converted_weights, ".pte")),
    Case("weights", WIDTHS, compile_(models.exported_weights)),
    Case("input files", (50, 500), run_steps),
    Case(
        "blocks after a fault",
        (40, 400),
        verify(models.wrong_residual_blocks, models.residual_blocks),
        exits=1,
    ),
    Case("ops after a fault", (2000, 20000), verify(models.wrong_chain, models.chain), exits=1),
    Case("partitions", (12, 120), fix(models.partitions, ".pte")),
    Case("functions", (200, 2000), fix(models.functions, ".mil")),
    Case("functions, `--allow interface`", (200, 2000), fix(models.functions, ".mil", *INTERFACE)),
    Case("states, `--allow interface`", (200, 2000), fix(models.states, ".mil", *INTERFACE)),
    Case("inputs, `--allow interface`", (200, 2000), fix(models.inputs, ".mil", *INTERFACE)),
    Case("inputs", INPUTS, fix(models.inputs, ".mil")),
    Case("inputs", INPUTS, lambda f: ["check", f(models.compiled_sum, ".pte")]),
    Case("inputs", INPUTS, lambda f: ["inspect", f(models.compiled_sum, ".pte")]),
    Case("inputs", INPUTS, compile_(models.exported_sum)),
    Case("inputs", INPUTS, run_inputs),
    Case("inputs", INPUTS, verify_inputs),
]


def time_command(case: Case, folder: Path) -> bool:
    """Prints the case's row, and returns whether it meets its targets."""
    pair = [case.arguments(Files(folder, size)) for size in case.sizes]
    task = pair[0][0]
    small, large = measure(pair, 15 if task == "check" else 3, exits=case.exits)
    cpu, memory = large.cpu_ms / small.cpu_ms, large.mb / small.mb
    print(
        f"| `{task}` | {case.grows} | {large.cpu_ms:.0f} ms | {cpu:.1f}x "
        f"| {large.mb:.0f} MB | {memory:.1f}x |",
        flush=True,
    )
    is_met = max(cpu, memory) <= MOST_GROWTH
    if (task, case.grows) == ("check", "weights"):
        is_met &= large.ms < MOST_CHECK_MS and large.mb < MOST_CHECK_MB
    return is_met


def session_ms(files: Files) -> float:
    """The median CPU time of one call of a Session."""
    session = aneroid.Session(files(models.compiled_sum, ".pte"), threads=1)
    arrays = tuple(np.ones((1, 64), np.float32) for _ in range(files.size))
    return (
        statistics.median(
            timeit.repeat(lambda: session.run(arrays), timer=time.thread_time, repeat=51, number=1)
        )
        * 1e3
    )


def time_session(folder: Path) -> bool:
    """Prints its row, without memory, which is mostly PyTorch's in this process."""
    small, large = (session_ms(Files(folder, size)) for size in INPUTS)
    print(f"| `Session.run` | inputs | {large:.1f} ms | {large / small:.1f}x | | |", flush=True)
    return large / small <= MOST_GROWTH


def main() -> int:
    """Returns 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-benchmarks/scaling")
    parser.add_argument("--only", default="", metavar="WORD", help="the rows in which WORD grows")
    options = parser.parse_args()
    print("| Task | Ten times the | CPU time | Growth | Memory | Growth |")
    print("|---|---|--:|--:|--:|--:|")
    results = [time_command(case, options.folder) for case in CASES if options.only in case.grows]
    if options.only in "inputs":
        results.append(time_session(options.folder))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
