"""Times one token of a model of Llama 3.2 1B's shape, beside llama.cpp at the same size.

The weights are random, and there is no cache. `llama-bench` gives no outputs, so only Aneroid's are
compared with PyTorch's. llama.cpp's programs must be on the PATH.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gguf_file
import torch
import transformers
from command_timing import ROOT, made
from models import machine_peaks
from real_tasks import Called
from reported_decoder import published_config

import aneroid

FOLDER = ROOT / "build-benchmarks/one-token"
THREADS, CALLS = 2, 16
LEAST_SHARE_OF_BANDWIDTH = 0.7
# Random weights lose much in 4 bits, but a wrong kernel would give a cosine near 0.
LEAST_COSINE = 0.6
# Each scheme, and llama.cpp's of about its size.
PEERS = {"int4-g32": "Q4_0", "palette4": "Q4_0", "palette6": "Q5_1"}


def output_of(*words: object) -> bytes:
    """Run one of llama.cpp's programs."""
    return subprocess.run([str(word) for word in words], capture_output=True, check=True).stdout


def time_llama_cpp(source: Path, kind: str) -> tuple[float, int]:
    """Return the seconds of a token, and the size of the file."""
    file = made(
        FOLDER / f"{kind}.gguf",
        lambda path: output_of("llama-quantize", "--pure", source, path, kind, THREADS),
    )
    options = ("-p", 0, "-n", CALLS, "-r", 3, "-t", THREADS, "-o", "json")
    (result,) = json.loads(output_of("llama-bench", "-m", file, *options))
    return 1 / result["avg_ts"], file.stat().st_size


def time_aneroid(file: Path, token: torch.Tensor) -> tuple[float, torch.Tensor]:
    """Return the seconds of a token, and its logits."""
    session, times = aneroid.Session(file, threads=THREADS), []
    for _ in range(CALLS):
        start = time.perf_counter()
        (logits,) = session(token)
        times.append(time.perf_counter() - start)
    return statistics.median(times), torch.tensor(logits)


def main() -> int:
    """Return 1 if an output is wrong or a target is missed."""
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(published_config("llama")).eval()
    module = Called(lambda m, x: m(x, use_cache=False).logits, model)
    token = torch.tensor([[1000]])
    right, program = module(token), torch.export.export(module, (token,))
    source = made(FOLDER / "f16.gguf", lambda path: gguf_file.write(path, model))
    bandwidth = machine_peaks(ROOT / "build-benchmarks", THREADS)[1]
    print(f"{bandwidth / 1e9:.1f} GB/s")
    print("| Scheme | MB | ms | Of bandwidth | Cosine | llama.cpp | MB | ms | Speed-up |")
    holds = True
    for scheme, kind in PEERS.items():
        file = FOLDER / f"{scheme}.pte"
        aneroid.compile(program, None, file, weights=f"{scheme}+tables", run=False)
        ours, logits = time_aneroid(file, token)
        theirs, their_size = time_llama_cpp(source, kind)
        size = file.stat().st_size
        cosine = torch.cosine_similarity(logits.flatten(), right.flatten(), 0)
        share = size / ours / bandwidth
        print(
            f"| {scheme} | {size / 1e6:.0f} | {ours * 1e3:.0f} | {share:.0%} | {cosine:.3f} "
            f"| {kind} | {their_size / 1e6:.0f} | {theirs * 1e3:.0f} | {theirs / ours:.2f} |",
            flush=True,
        )
        holds &= bool(cosine >= LEAST_COSINE) and share >= LEAST_SHARE_OF_BANDWIDTH
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
