"""Times the built command, and makes the files that it is timed on."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

ROOT = Path(__file__).resolve().parent.parent
COMMAND = Path(os.environ.get("ANEROID", ROOT / "build/bin/aneroid"))

# A child's peak memory starts from its parent's, so a small process has to launch the command.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
seconds = time.perf_counter() - start
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    """The median wall and CPU times of some runs, and the most memory, mapped files included."""

    ms: float
    cpu_ms: float
    mb: float


def run_once(words: Sequence[object], exits: int) -> Cost:
    """The cost of one run, which has to exit with `exits` or, for `check`, with 1 for a finding."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, COMMAND, *map(str, words)]
    status, seconds, cpu_seconds, peak = map(float, subprocess.check_output(launcher).split())
    if status != exits and (words[0], status) != ("check", 1):
        sys.exit(f"aneroid {words[0]} {words[1]} exited with {status:.0f}, not {exits}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds * 1e3, cpu_seconds * 1e3, peak * unit / 1e6)


def measure(commands: Sequence[Sequence[object]], repeats: int, exits: int = 0) -> list[Cost]:
    """The cost of each command's arguments, which take turns."""
    turns = [[run_once(words, exits) for words in commands] for _ in range(repeats)]
    return [
        Cost(
            statistics.median(run.ms for run in runs),
            statistics.median(run.cpu_ms for run in runs),
            max(run.mb for run in runs),
        )
        for runs in zip(*turns, strict=True)
    ]


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes `path` unless an earlier run did."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path)
    return path


def linears(width: int) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    """24 square layers in fp16, then a softplus for `fix` to repair; and an input."""
    layers = (torch.nn.Linear(width, width, bias=False, dtype=torch.half) for _ in range(24))
    return torch.nn.Sequential(*layers, torch.nn.Softplus()), [torch.ones(1, width).half()]
