"""Times the built command, and makes the files that it is timed on."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

ROOT = Path(__file__).resolve().parent.parent
COMMAND = ROOT / "build/bin/aneroid"

# A child's peak memory starts from its parent's, so a small process has to launch the command.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
assert os.waitstatus_to_exitcode(status) in ((0, 1) if sys.argv[2] == "check" else (0,))
print(time.perf_counter() - start, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    """The median time of some runs, and the most memory, mapped files included."""

    ms: float
    mb: float


def measure(commands: Sequence[Sequence[object]], repeats: int) -> list[Cost]:
    """The cost of each command's arguments, which take turns."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, str(COMMAND)]
    turns = [
        [subprocess.check_output([*launcher, *map(str, words)]).split() for words in commands]
        for _ in range(repeats)
    ]
    unit = 1 if sys.platform == "darwin" else 1024
    return [
        Cost(
            statistics.median(float(seconds) for seconds, _ in runs) * 1e3,
            max(int(peak) for _, peak in runs) * unit / 1e6,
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
