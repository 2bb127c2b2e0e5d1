"""Compiles three pretrained models for Core ML and for Core AI, and has PyTorch judge both files.

Aneroid's runtime runs the .mlpackage, and Apple's runtime for the CPU the .aimodel.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import real_tasks
import torch

import aneroid

MOST_SIZE_RATIO = 1.05
# How much less of PyTorch's answers the .aimodel may keep than the .mlpackage.
MOST_LOSS = 0.005


def short_prompts() -> real_tasks.Task:
    """Return SmolLM2 on eight prompts of 16 tokens."""
    task = real_tasks.language("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = torch.cat([step[0] for step in task.steps], 1)
    task.steps = [(prompt.clone(),) for prompt in tokens.split(16, 1)]
    return task


TASKS = {
    "ResNet-50": (lambda: real_tasks.images("microsoft/resnet-50"), {}),
    "MiniLM": (lambda: real_tasks.embeddings("sentence-transformers/all-MiniLM-L6-v2"), {}),
    "SmolLM2-135M, 6 bits": (short_prompts, {"bits": 6}),
}


def measure(name: str, folder: Path) -> bool:
    """Print a row for each file, and return whether the two are alike."""
    make, options = TASKS[name]
    task = make()
    program = torch.export.export(task.module, task.steps[0])
    # Compression does not calibrate on the last step.
    steps = task.steps[-1:] if options else task.steps
    right = [task.module(*step).numpy() for step in steps]
    sizes, kept = [], []
    for path in (folder / "model.mlpackage", folder / "model.aimodel"):
        aneroid.compile(program, task.steps, path, **options)
        session, start = aneroid.Session(path), time.perf_counter()
        got = [session(*step)[0] for step in steps]
        seconds = (time.perf_counter() - start) / len(steps)
        sizes.append(sum(file.stat().st_size for file in path.rglob("*") if file.is_file()))
        kept.append(task.kept(got, right))
        noise = np.linalg.norm(np.subtract(got, right)) / np.linalg.norm(right)
        figures = (
            f"{sizes[-1] / 1e6:.1f} | {-20 * np.log10(noise):.0f} | {kept[-1]:.4f} | {seconds:.2f}"
        )
        print(f"| {name} | {path.suffix} | {figures} |", flush=True)
    return sizes[1] <= MOST_SIZE_RATIO * sizes[0] and kept[1] >= kept[0] - MOST_LOSS


def main() -> int:
    """Run the benchmark."""
    torch.set_grad_enabled(False)
    print("| Model | File | MB | Signal to noise, dB | Kept | Seconds a call |")
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, Path(folder)) for name in TASKS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
