"""Times whole models in Aneroid, PyTorch and ONNX Runtime. docs/performance.md gives the method."""

import argparse
import ctypes
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llama
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
ENCODERS = ["resnet-50", "mobilenet-v2", "vit-b16", "minilm", "whisper-tiny"]
DECODERS = {"llama-1": 1, "llama-128": 128}
ENGINES = ["aneroid", "pytorch", "onnxruntime"]
TURN_SECONDS = 0.2
# Long enough for an engine's threads to stop spinning before the next engine starts.
REST_SECONDS = 0.25

Inputs = dict[str, NDArray[Any]]
Run = Callable[[], Any]

_run: Run  # In an engine's process, its model bound to its inputs.


def new_process() -> ProcessPoolExecutor:
    """A process that shares no memory and no threads with this one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def prepare(name: str, cache: Path) -> tuple[Path, Inputs, float]:
    """Exports a model unless that was done before. Returns its folder, inputs and operations."""
    folder = cache / ("llama" if name in DECODERS else name)
    record = folder / "flops.json"
    folder.mkdir(parents=True, exist_ok=True)
    if name in DECODERS:
        if not (folder / "model.mlpackage").exists():
            llama.export(folder)
        return folder, llama.example(DECODERS[name]), llama.flops(DECODERS[name])
    import pretrained

    if not record.exists():
        record.write_text(json.dumps(pretrained.export(name, folder)))
    return folder, pretrained.example(name), json.loads(record.read_text())


def load_aneroid(_name: str, folder: Path, inputs: Inputs, threads: int) -> Run:
    """Aneroid with declared numerics, from the build in this checkout."""
    sys.path.insert(0, str(ROOT / "build/python"))
    from aneroid import _core

    predictor = _core.Predictor(folder / "model.mlpackage", "", "declared", "a17pro", threads)
    state = predictor.make_state()
    return lambda: next(iter(predictor.predict(inputs, state).values()))


def load_pytorch(name: str, _folder: Path, inputs: Inputs, threads: int) -> Run:
    """PyTorch in eager mode and fp32."""
    import torch

    torch.set_num_threads(threads)
    tensors = [torch.from_numpy(x) for x in inputs.values()]
    if name in DECODERS:
        ops = llama.torch_ops()
        return torch.inference_mode()(lambda: llama.decoder(ops, *tensors).numpy())
    import pretrained

    model = pretrained.module(name)
    return torch.inference_mode()(lambda: model(*tensors).numpy())


def load_onnxruntime(_name: str, folder: Path, inputs: Inputs, threads: int) -> Run:
    """ONNX Runtime with all its graph optimisations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return lambda: session.run(None, inputs)[0]


def start(engine: str, *arguments: Any) -> tuple[NDArray[Any], float]:
    """Loads a model in this process. Returns its first result, and the seconds until then."""
    global _run
    loaders = {"aneroid": load_aneroid, "pytorch": load_pytorch, "onnxruntime": load_onnxruntime}
    begin = time.perf_counter()
    _run = loaders[engine](*arguments)
    return _run(), time.perf_counter() - begin


def take_turn() -> list[float]:
    """Times calls of this process's model for a short while."""
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        begin = time.perf_counter()
        _run()
        times.append(time.perf_counter() - begin)
    return times


def peak_bytes() -> int:
    """The most memory that this process has held, mapped files and the interpreter included."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure would include the parent's.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


@dataclass
class Timing:
    """What one engine did with one model."""

    result: NDArray[Any]
    first_seconds: float
    times: list[float] = field(default_factory=list)
    memory: int = 0

    @property
    def median(self) -> float:
        """In seconds."""
        return statistics.median(self.times)

    def __str__(self) -> str:
        low, high = np.percentile(self.times, [25, 75])
        return f"{self.median * 1e3:.1f} ±{(high - low) / 2e-3:.1f}, {self.memory / 1e6:.0f} MB"


def measure(name: str, folder: Path, inputs: Inputs, threads: int, turns: int) -> list[Timing]:
    """Runs each engine in its own process, one at a time and in rotation."""
    processes = [new_process() for _ in ENGINES]
    timings = [
        Timing(*process.submit(start, engine, name, folder, inputs, threads).result())
        for engine, process in zip(ENGINES, processes, strict=True)
    ]
    for _ in range(turns):
        for process, timing in zip(processes, timings, strict=True):
            time.sleep(REST_SECONDS)
            timing.times += process.submit(take_turn).result()
    for process, timing in zip(processes, timings, strict=True):
        timing.memory = process.submit(peak_bytes).result()
        process.shutdown()
    return timings


def machine_peaks(build: Path, threads: int) -> tuple[float, float]:
    """Floating-point operations and bytes read per second."""
    from products import build_library

    library = build_library(build)
    library.peak_flops.restype = library.peak_bandwidth.restype = ctypes.c_double
    return library.peak_flops(threads), library.peak_bandwidth(threads)


def judge(
    name: str, timings: list[Timing], size: int, flops: float, peaks: tuple[float, float]
) -> dict[str, bool]:
    """Prints a model's row of the table, and returns which of its targets it meets."""
    ours, pytorch, onnx = timings
    error, onnx_error = (
        np.abs(timing.result - pytorch.result).max() / np.abs(pytorch.result).max()
        for timing in (ours, onnx)
    )
    speedup = min(pytorch.median, onnx.median) / ours.median
    share = (size / peaks[1] if name == "llama-1" else flops / peaks[0]) / ours.median
    print(
        f"| {name} | {ours} | {pytorch} | {onnx} | {speedup:.2f}x | {share:.0%} "
        f"| {ours.first_seconds:.2f} | {error:.0e} |",
        flush=True,
    )
    # The decoder is declared in fp16, so it has the tolerance of `aneroid verify`.
    met = {"outputs agree": error <= (1e-2 if name in DECODERS else 1e-3) and onnx_error <= 1e-3}
    if name == "llama-128":
        return met | {"ahead of ONNX Runtime": ours.median < onnx.median}
    met["level with the faster peer"] = speedup >= 1
    if name in ENCODERS:
        met["memory within 1.2x ONNX Runtime's"] = ours.memory <= 1.2 * onnx.memory
    if name == "llama-1":
        met["3x PyTorch"] = pytorch.median >= 3 * ours.median
        met["70% of the bandwidth"] = share >= 0.7
        met["first result in 2 s"] = ours.first_seconds < 2
        met[f"memory within 1.3x the file of {size / 1e6:.0f} MB"] = ours.memory <= 1.3 * size
    return met


def main() -> int:
    """Returns 1 if an output differs from PyTorch's or a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=9, help="turns that each engine takes")
    parser.add_argument("--only", nargs="+", choices=[*ENCODERS, *DECODERS])
    parser.add_argument("--build", type=Path, default=ROOT / "build-benchmarks")
    options = parser.parse_args()

    peaks = machine_peaks(options.build, options.threads)
    print(f"{options.threads} threads: {peaks[0] / 1e9:.0f} GFLOP/s, {peaks[1] / 1e9:.1f} GB/s")
    print("| Model | Aneroid | PyTorch | ONNX Runtime | Speed-up | Of peak | First, s | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    missed, speedups = [], []
    for name in options.only or [*ENCODERS, *DECODERS]:
        with new_process() as process:
            folder, inputs, flops = process.submit(prepare, name, options.build / "models").result()
        timings = measure(name, folder, inputs, options.threads, options.turns)
        size = sum(file.stat().st_size for file in (folder / "model.mlpackage").rglob("*.*"))
        met = judge(name, timings, size, flops, peaks)
        missed += [f"{name}: {target}" for target in met if not met[target]]
        if name in ENCODERS:
            speedups.append(min(timing.median for timing in timings[1:]) / timings[0].median)
    if len(speedups) == len(ENCODERS):
        mean = statistics.geometric_mean(speedups)
        print(f"Geometric mean of the first five speed-ups: {mean:.2f}x")
        missed += [] if mean >= 1.2 else ["a geometric mean of 1.2x"]
    for target in missed:
        print("Missed:", target)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
