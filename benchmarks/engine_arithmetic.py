"""Times `--numerics ane` beside `declared` on pretrained models, and exits 1 past the target."""

import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import torch
from real_tasks import TASKS

import aneroid

MOST_TIMES = 15
NAMES = ("resnet-50", "minilm", "smollm2")


def seconds(path: Path, numerics: Any, inputs: tuple[torch.Tensor, ...]) -> float:
    """Return the least time of several calls."""
    session = aneroid.Session(path, numerics=numerics)
    return min(timeit.repeat(lambda: session(*inputs), number=1, repeat=5))


def main() -> int:
    """Print a row for each model."""
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name in NAMES:
            task = TASKS[name]()
            path = aneroid.compile(task.module, task.steps[0], Path(folder, "m.pte")).path
            plain, fast, exact = (
                seconds(path, n, task.steps[0]) for n in ("declared", "ane-fast", "ane")
            )
            ratios.append(exact / plain)
            print(f"| {name} | {plain * 1e3:.0f} | {fast / plain:.1f}x | {exact / plain:.1f}x |")
    return 0 if max(ratios) <= MOST_TIMES else 1


if __name__ == "__main__":
    sys.exit(main())
