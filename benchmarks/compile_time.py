"""Times a checked `aneroid compile` of three pretrained models, beside one run in PyTorch."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import real_tasks
import soundfile
import soxr
import torch
import transformers
from command_timing import ROOT, made, run_once
from real_tasks import Called, Steps

FOLDER = ROOT / "build-benchmarks/compile-time"
STEPS, WINDOW, THREADS = 24, 256, 2
MOST_RATIO = 3


def whisper_encoder(options: argparse.Namespace) -> tuple[Called, Steps]:
    """Return the encoder of Whisper-tiny, and the speech from 24 different starts."""
    source = "openai/whisper-tiny"
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    sound, rate = soundfile.read(options.speech, dtype="float32")
    sound = soxr.resample(sound, rate, extractor.sampling_rate)
    clips = [np.roll(sound, len(sound) * i // STEPS) for i in range(STEPS)]
    given = extractor(clips, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    encoder = transformers.AutoModel.from_pretrained(source).encoder
    return Called(lambda m, x: m(x)[0], encoder), [(x[None].clone(),) for x in given.input_features]


def vit(_: argparse.Namespace) -> tuple[Called, Steps]:
    """Return ViT-B/16, and photos that are cropped, mirrored or turned over."""
    task = real_tasks.images("google/vit-base-patch16-224")
    return task.module, [(x.flip(axes),) for axes in ([], [3], [2]) for (x,) in task.steps][:STEPS]


def smollm2(options: argparse.Namespace) -> tuple[Called, Steps]:
    """Return SmolLM2-135M, and windows of the text."""
    source = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ids: Any = transformers.AutoTokenizer.from_pretrained(source)(
        options.text.read_text("utf-8")
    ).input_ids
    windows = torch.tensor(ids[: STEPS * WINDOW]).reshape(STEPS, 1, WINDOW)
    return real_tasks.language(source).module, [(window.clone(),) for window in windows]


MODELS = {"whisper-encoder": whisper_encoder, "vit-b16": vit, "smollm2": smollm2}


def ratio_of(name: str, options: argparse.Namespace) -> float:
    """Print one row, and return the command's time over PyTorch's."""
    module, steps = MODELS[name](options)
    source = made(
        FOLDER / name / "model.pt2",
        lambda path: torch.export.save(torch.export.export(module, steps[0]), path),
    )
    files = [source.with_name(f"step{i:02}.npz") for i in range(STEPS)]
    for file, step in zip(files, steps, strict=True):
        np.savez(file, input_0=step[0].numpy())
    module(*steps[0])
    start = time.perf_counter()
    for step in steps:
        module(*step)
    theirs = time.perf_counter() - start
    # The command fails unless its verdict holds, so the outputs are compared.
    ours = (
        run_once(["compile", source, "-o", source.with_suffix(".pte"), "--inputs", *files], 0).ms
        / 1e3
    )
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.1f} |", flush=True)
    return ours / theirs


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text of 6,200 tokens or more")
    parser.add_argument("speech", type=Path, help="a mono recording")
    parser.add_argument("--only", nargs="+", default=list(MODELS), choices=MODELS)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.set_num_threads(THREADS)
    print("| Model | Compile, s | PyTorch, s | Ratio |")
    return 0 if max(ratio_of(name, options) for name in options.only) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
