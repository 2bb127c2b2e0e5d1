"""Times `aneroid check` on a large file and on long graphs. docs/accuracy.md gives the method."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import coremltools as ct
import torch
from executorch.examples.apple.coreml.scripts.extract_coreml_models import extract_coreml_models

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests/python"))

import exporting  # noqa: E402

WIDTH, LAYERS = 4000, 24  # 768 MB in fp16.
MOST_MS, MOST_MB, MOST_GROWTH = 100, 64, 12
SHORT, LONG = 2500, 25000
REPEATS = 15

# A child's peak memory starts from its parent's, so a small process has to launch the command.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
assert os.waitstatus_to_exitcode(status) in (0, 1)
print(time.perf_counter() - start, usage.ru_maxrss)
"""


def measure(models: list[Path], *flags: str) -> list[tuple[float, float]]:
    """For each model, the median milliseconds and the most megabytes of checks made in turns."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, exporting.COMMAND, "check", *flags]
    turns = [
        [subprocess.check_output([*launcher, str(model)]).split() for model in models]
        for _ in range(REPEATS)
    ]
    unit = 1 if sys.platform == "darwin" else 1024
    return [
        (
            statistics.median(float(seconds) for seconds, _ in runs) * 1e3,
            max(int(peak) for _, peak in runs) * unit / 1e6,
        )
        for runs in zip(*turns, strict=True)
    ]


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes `path` unless an earlier run did."""
    if not path.exists():
        make(path)
    return path


def export_large(path: Path) -> None:
    """A stack of linears, through ExecuTorch's Core ML partitioner."""
    layers = (torch.nn.Linear(WIDTH, WIDTH, bias=False, dtype=torch.half) for _ in range(LAYERS))
    exporting.export_pte(path, torch.nn.Sequential(*layers), [torch.ones(1, WIDTH).half()])


def export_block(path: Path) -> None:
    """One transformer layer, whose result has its input's type."""
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, dropout=0)
    exporting.export_package(path, layer, [torch.ones(1, 64, 512)])


def repeat_block(block: Path, count: int, path: Path) -> None:
    """Chains copies of the block's ops until there are `count`, without constants."""
    spec = ct.utils.load_spec(str(block))
    function = spec.mlProgram.functions["main"]
    body = function.block_specializations[function.opset]
    template: list[Any] = list(body.operations)
    del body.operations[:]
    source = function.inputs[0].name
    latest, copy, ops = source, 0, 0
    while ops < count:
        names = {source: latest}
        for original in template:
            op = body.operations.add()
            op.CopyFrom(original)
            for binding in (b for given in op.inputs.values() for b in given.arguments if b.name):
                binding.name = names[binding.name]
            for output in op.outputs:
                output.name = names.setdefault(output.name, f"{output.name}_copy{copy}")
            ops += op.type != "const"
            if ops == count:
                break
        latest, copy = op.outputs[0].name, copy + 1
    body.outputs[0] = spec.description.output[0].name = latest
    path.write_bytes(spec.SerializeToString())


def open_with_peers(model: Path, folder: Path) -> float:
    """The milliseconds that ExecuTorch and coremltools take just to reach the program."""
    start = time.perf_counter()
    for extracted in extract_coreml_models(model.read_bytes(), folder):
        ct.utils.load_spec(str(next(extracted.glob("*/model.mlpackage"))))
    return (time.perf_counter() - start) * 1e3


def main() -> int:
    """Prints each figure beside its target, and fails if one is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/check-benchmark")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    large = made(folder / "large.pte", export_large)
    ((ms, mb),) = measure([large])
    peer_ms = open_with_peers(large, folder / "extracted")
    met = ms < MOST_MS and mb < MOST_MB
    print(f"{large.stat().st_size / 1e6:.0f} MB .pte: {ms:.1f} ms, {mb:.0f} MB of memory", end="")
    print(f" (targets {MOST_MS} and {MOST_MB}); {peer_ms / ms:.0f}x the speed of extracting it")

    block = made(folder / "block.mlpackage", export_block)
    for count in (SHORT, LONG):
        repeat_block(block, count, folder / f"{count}.mlmodel")
    for flags in (["--format", "text"], ["--format", "json"]):
        (short, _), (long, _) = measure([folder / f"{n}.mlmodel" for n in (SHORT, LONG)], *flags)
        met &= long / short <= MOST_GROWTH
        print(f"{flags[1]}: {SHORT} ops {short:.0f} ms, {LONG} ops {long:.0f} ms", end="")
        print(f", {long / short:.1f}x (target {MOST_GROWTH})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
