"""Compresses SmolLM2-135M-Instruct with Aneroid and with llama.cpp, on the same tokens and cores.

llama.cpp's programs must be on the PATH. With --large it times a model of Llama 3.2 1B's shape
instead, whose weights are random.
"""

import argparse
import copy
import filecmp
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf_file
import numpy as np
import torch
import transformers
from command_timing import COMMAND, ROOT, made
from real_tasks import Called
from reported_decoder import published_config

import aneroid

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = ROOT / "build-benchmarks/compression"
WINDOW, CALIBRATION_WINDOWS, EVALUATION_WINDOWS = 256, 24, 8
MOST_TIME_RATIO, MOST_LARGE_MINUTES, MOST_LARGE_GB = 3, 30, 4


def windows(tokenizer: Any, text: Path, count: int) -> torch.Tensor:
    """Return `count` runs of tokens from all over the text, each as a batch of one."""
    every = torch.tensor(tokenizer(text.read_text()).input_ids).unfold(0, WINDOW, WINDOW)
    return every[:: len(every) // count][:count, None].contiguous()


def own_gb(process: int) -> float:
    """Return the memory of a process beside its mapped files, or 0 where only Linux would tell."""
    status = Path(f"/proc/{process}/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024e-9


def timed(*words: object) -> tuple[float, float]:
    """Run a command, and return its seconds and the most that `own_gb` saw."""
    start, peak = time.perf_counter(), 0.0
    with (FOLDER / "last.log").open("w") as log:
        process = subprocess.Popen([str(word) for word in words], stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, own_gb(process.pid))
            time.sleep(0.05)
    if process.returncode != 0:
        sys.exit(f"{words[0]} exited with {process.returncode}; see {FOLDER / 'last.log'}")
    return time.perf_counter() - start, peak


def export(path: Path, model: Any, example: torch.Tensor) -> None:
    """Save the program that gives a window's logits."""
    module = Called(lambda m, tokens: m(tokens, use_cache=False).logits, model)
    torch.export.save(torch.export.export(module, (example.clone(),)), path)


def saved_steps(calibration: torch.Tensor) -> list[Path]:
    """Write each window as a step."""
    paths = [FOLDER / f"step{i}.npz" for i in range(len(calibration))]
    for path, tokens in zip(paths, calibration, strict=True):
        np.savez(path, input_0=tokens.numpy())
    return paths


class Table:
    """Prints each file's size, and how far its predictions are from PyTorch's in fp32."""

    def __init__(self, model: Any, evaluation: torch.Tensor) -> None:
        self.evaluation = evaluation
        self.parameters = sum(weight.numel() for weight in model.parameters())
        self.right = [model(tokens).logits[0].log_softmax(-1) for tokens in evaluation]
        print("| Compressed by | Bits | KL | Same top token | Seconds | Forecast |")

    def add(self, name: str, file: Path, logits: Callable[[Any], Any], *rest: str) -> None:
        """Print one row."""
        rows = []
        for tokens, right in zip(self.evaluation, self.right, strict=True):
            ours = torch.as_tensor(logits(tokens))[0].float().log_softmax(-1)
            same = (ours.argmax(-1) == right.argmax(-1)).float().mean()
            rows.append([(right.exp() * (right - ours)).sum(-1).mean(), same])
        kl, top = torch.tensor(rows).mean(0).tolist()
        bits = 8 * file.stat().st_size / self.parameters
        print(f"| {name} | {bits:.2f} | {kl:.4f} | {top:.0%} | {' | '.join(rest)} |", flush=True)


def with_llama_cpp(table: Table, model: Any, tokenizer: Any, calibration: torch.Tensor) -> float:
    """Add its rows, and return the seconds of the quickest."""
    source = made(FOLDER / "f16.gguf", lambda path: gguf_file.write(path, model, tokenizer))
    text, matrix, threads = FOLDER / "calibration.txt", FOLDER / "imatrix.gguf", os.cpu_count()
    # It tokenises the text again, which may lose a token at a seam, so it gets some to spare.
    text.write_text(tokenizer.decode(torch.cat([calibration.flatten(), calibration[0, 0, :64]])))
    sizes = ["-c", WINDOW, "--chunks", len(calibration), "-t", threads]
    measuring, _ = timed("llama-imatrix", "-m", source, "-f", text, "-o", matrix, *sizes)
    decoded, times = copy.deepcopy(model), []
    for kind in ("IQ4_NL", "Q4_K_M"):
        file = FOLDER / f"{kind}.gguf"
        times.append(
            measuring + timed("llama-quantize", "--imatrix", matrix, source, file, kind, threads)[0]
        )
        gguf_file.load_into(decoded, file)
        table.add(f"llama.cpp {kind}", file, lambda x: decoded(x).logits, f"{times[-1]:.0f}", "")
    return min(times)


def compare(tokenizer: Any, calibration: torch.Tensor, evaluation: torch.Tensor) -> bool:
    """Print the table, and return whether the targets hold."""
    model = transformers.AutoModelForCausalLM.from_pretrained(CHECKPOINT, dtype=torch.float32)
    source = made(FOLDER / "model.pt2", lambda path: export(path, model, calibration[0]))
    table = Table(model, evaluation)
    theirs = with_llama_cpp(table, model, tokenizer, calibration)
    steps = saved_steps(calibration)

    def add(name: str, *options: object) -> tuple[float, float]:
        file = FOLDER / f"{name}.pte"
        seconds, _ = timed(COMMAND, "compile", source, "-o", file, *options)
        session, ms = aneroid.Session(file), aneroid.check(file).ms
        label = f"Aneroid `{options[0]} {options[1]}`"
        table.add(label, file, lambda x: session(x)[0], f"{seconds:.0f}", f"{ms:.1f} ms")
        return seconds, ms

    ours = [add(f"bits{bits}", "--bits", bits, "--inputs", *steps) for bits in (4.5, 5, 6.2)]
    _, int8_ms = add("int8", "--weights", "int8", "--inputs", *steps)
    timed(COMMAND, "compile", source, "-o", FOLDER / "again.pte", "--bits", 5, "--inputs", *steps)
    is_same = filecmp.cmp(FOLDER / "again.pte", FOLDER / "bits5.pte", shallow=False)
    ratio = max(seconds for seconds, _ in ours) / theirs
    print(f"{ratio:.1f} times llama.cpp's time; a second run gives the same bytes: {is_same}")
    return ratio <= MOST_TIME_RATIO and is_same and all(ms <= int8_ms for _, ms in ours)


def time_large(calibration: torch.Tensor) -> bool:
    """Print the time and memory, and return whether they are within the targets."""
    config = published_config("llama")
    source = made(
        FOLDER / "large.pt2",
        lambda path: export(path, transformers.LlamaForCausalLM(config), calibration[0]),
    )
    file, steps = FOLDER / "large.pte", saved_steps(calibration)
    seconds, gb = timed(COMMAND, "compile", source, "-o", file, "--bits", 5, "--inputs", *steps)
    print(f"{seconds / 60:.1f} minutes, {gb:.1f} GB, to {file.stat().st_size / 1e6:.0f} MB")
    return seconds < 60 * MOST_LARGE_MINUTES and gb < MOST_LARGE_GB


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calibration", type=Path, help="a text of 6,200 tokens or more")
    parser.add_argument("evaluation", type=Path, help="another, of 2,100 or more")
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    FOLDER.mkdir(parents=True, exist_ok=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHECKPOINT)
    calibration = windows(tokenizer, options.calibration, CALIBRATION_WINDOWS)
    if options.large:
        return 0 if time_large(calibration) else 1
    evaluation = windows(tokenizer, options.evaluation, EVALUATION_WINDOWS)
    return 0 if compare(tokenizer, calibration, evaluation) else 1


if __name__ == "__main__":
    sys.exit(main())
