"""Times Aneroid's kernels against PyTorch in fp32. docs/performance.md gives the method."""

import argparse
import ctypes
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
STORAGE = {"fp32": 0, "fp16": 1, "int8": 2, "int4": 5}  # kernels::Storage
TOLERANCE = 1e-5  # Of the largest output.
TURN_SECONDS = 0.03
REST_SECONDS = 0.02

Run = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Case:
    """One computation done both ways, and the least speed-up that is asked of it."""

    name: str
    ours: Run
    theirs: Run
    target: float | None = None


def build_library(folder: Path) -> ctypes.CDLL:
    """Builds benchmarks/products.cpp in `folder` and loads it."""
    for arguments in (
        ["-S", str(ROOT), "-B", str(folder), "-G", "Ninja", "-DANEROID_BENCHMARKS=ON"],
        ["--build", str(folder), "--target", "kernel_benchmark"],
    ):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
    library = ctypes.CDLL(str(folder.resolve() / "benchmarks" / "kernel_benchmark.so"))
    library.start.restype = ctypes.c_char_p
    return library


def bind(function: Callable[..., object], tensors: list[torch.Tensor], *sizes: int) -> Run:
    """Binds a C function that takes tensors, the last of them its output, and then sizes."""
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
    integers = [ctypes.c_int64(size) for size in sizes]

    def run() -> torch.Tensor:
        function(*pointers, *integers)
        return tensors[-1]

    return run


def make_weights(storage: str, n: int, k: int, group: int) -> tuple[torch.Tensor, ...]:
    """Returns random weights as they are stored, their scales, and their values in fp32."""
    scales = torch.rand(n, k // group) + 0.5
    if storage in ("fp32", "fp16"):
        stored = torch.randn(n, k, dtype=torch.float32 if storage == "fp32" else torch.float16)
        return stored, scales, stored.float()
    limit = 8 if storage == "int4" else 128
    stored = torch.randint(-limit, limit, (n, k), dtype=torch.int8)
    values = stored * scales.repeat_interleave(group, dim=1)
    if storage == "int4":
        stored = (stored[:, 0::2] & 0xF) | (stored[:, 1::2] << 4)
    return stored, scales, values


def linear_case(
    library: ctypes.CDLL, storage: str, m: int, group: int = 0, target: float | None = None
) -> Case:
    """A layer from 2048 to 8192 features. Without `group`, each row has one scale."""
    k, n = 2048, 8192
    stored, scales, values = make_weights(storage, n, k, group or k)
    x, ours, theirs = torch.randn(m, k), torch.empty(m, n), torch.empty(m, n)
    return Case(
        f"linear {m}x{k}x{n} {storage}" + (f", groups of {group}" if group else ""),
        bind(library.run_linear, [x, stored, scales, ours], STORAGE[storage], m, k, n, group or k),
        lambda: torch.mm(x, values.T, out=theirs),
        target,
    )


def matmul_case(
    library: ctypes.CDLL, items: int, m: int, k: int, n: int, target: float | None = None
) -> Case:
    """`items` products of [m, k] and [k, n]."""
    batch = (items,) if items > 1 else ()
    a, b = torch.randn(*batch, m, k), torch.randn(*batch, k, n)
    ours, theirs = torch.empty(*batch, m, n), torch.empty(*batch, m, n)
    return Case(
        f"matmul {m}x{k}x{n}" + (f", {items} times" if batch else ""),
        bind(library.run_matmul, [a, b, ours], items, m, k, n),
        lambda: torch.matmul(a, b, out=theirs),
        target,
    )


def cases(library: ctypes.CDLL) -> Iterator[Case]:
    """Makes the cases one at a time, as their weights are large."""
    yield linear_case(library, "int4", 1, target=3)
    yield linear_case(library, "int4", 1, group=32, target=3)
    for storage in ("int8", "fp16", "fp32"):
        yield linear_case(library, storage, 1)
    for rows in (16, 128):
        yield linear_case(library, "int4", rows, group=32)
    yield linear_case(library, "fp32", 128, target=1)
    for m, k, n in ((512, 512, 512), (1024, 1024, 1024), (128, 2048, 8192)):
        yield matmul_case(library, 1, m, k, n, target=1)
    yield matmul_case(library, 12, 128, 64, 128)
    yield matmul_case(library, 32, 1, 512, 64)


def take_turn(run: Run) -> list[float]:
    """Times calls of `run` for a short while, once the other side's threads have gone to sleep."""
    time.sleep(REST_SECONDS)
    run()
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def measure(case: Case, turns: int, summary: Callable[[list[float]], float]) -> bool:
    """Prints the case's row of the table, and returns whether it is right and fast enough."""
    expected = case.theirs()
    error = float((case.ours() - expected).abs().max() / expected.abs().max())
    our_times: list[float] = []
    their_times: list[float] = []
    for _ in range(turns):
        our_times += take_turn(case.ours)
        their_times += take_turn(case.theirs)
    ours, theirs = summary(our_times), summary(their_times)
    is_right = error <= TOLERANCE
    is_fast = case.target is None or theirs / ours >= case.target
    target = "" if case.target is None else f"{case.target:g}x {'met' if is_fast else 'MISSED'}"
    print(
        f"| {case.name:40} | {ours * 1e3:10.3f} | {theirs * 1e3:10.3f} | {theirs / ours:7.2f}x "
        f"| {target:9} | {error:.0e}{'' if is_right else ' WRONG'} |",
        flush=True,
    )
    return is_right and is_fast


def main() -> int:
    """Returns 1 if an output differs from PyTorch's or a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--turns", type=int, default=15, help="turns that each side takes")
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--fastest", action="store_true", help="report minima, on a busy machine")
    parser.add_argument("--build", type=Path, default=ROOT / "build-benchmarks")
    options = parser.parse_args()

    library = build_library(options.build)
    target = library.start(ctypes.c_int64(options.threads)).decode()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    summary: Callable[[list[float]], float] = min if options.fastest else statistics.median
    print(f"{target}, threads: {options.threads}, PyTorch {torch.__version__}, {summary.__name__}")
    print(f"| {'Case':40} | Aneroid ms | PyTorch ms | Speed-up | Target    | Error |")
    print("|---|--:|--:|--:|---|---|")
    passed = [
        measure(case, options.turns, summary)
        for case in cases(library)
        if options.only in case.name
    ]
    if not passed:
        parser.error(f"no case has {options.only!r} in its name")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
