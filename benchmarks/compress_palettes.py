"""Compresses ResNet-50 and Whisper-tiny to 6.5 bits, beside coremltools' 6-bit palettes.

Each is judged against PyTorch on photos or recordings that it was not calibrated on.
"""

import argparse
import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import skimage
import torch
import transformers
from coremltools.optimize import coreml as optimize
from PIL import Image
from real_tasks import Called, Steps, pixels_of

import aneroid

CALIBRATION_PHOTOS = ["astronaut.png", "camera.png", "coffee.png", "coins.png", "brick.png"]
EVALUATION_PHOTOS = ["chelsea.png", "rocket.jpg", "motorcycle_left.png", "clock_motion.png"]
TOKENS = 32


def crops(names: list[str]) -> Steps:
    """Return each of scikit-image's photos whole, and three corners of it."""
    steps: Steps = []
    for name in names:
        photo = Image.open(Path(skimage.__file__).parent / "data" / name).convert("RGB")
        width, height = photo.width // 4, photo.height // 4
        for box in ((0, 0, 4, 4), (0, 0, 3, 3), (1, 0, 4, 3), (1, 1, 4, 4)):
            edges = (box[0] * width, box[1] * height, box[2] * width, box[3] * height)
            steps.append((pixels_of(photo.crop(edges)),))
    return steps


def resnet() -> tuple[Called, Steps, Steps]:
    """Return the model, and the steps to calibrate and to judge on."""
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    module = Called(lambda m, x: m(x).logits, model)
    return module, crops(CALIBRATION_PHOTOS), crops(EVALUATION_PHOTOS)


def whisper(recordings: list[Path]) -> tuple[Called, Steps, Steps]:
    """The same for the encoder and decoder, which predicts each token of its own transcript."""
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny").float()
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    steps: Steps = []
    for path in recordings:
        with wave.open(str(path)) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
            rate = file.getframerate()
        features = processor(sound, sampling_rate=rate, return_tensors="pt").input_features
        said = model.generate(features, language="en", task="transcribe")[0].tolist()
        tokens = processor.tokenizer.convert_tokens_to_ids(start) + said
        tokens += [model.config.eos_token_id] * TOKENS
        steps.append((features, torch.tensor([tokens[:TOKENS]], dtype=torch.int32)))
    # coremltools cannot convert the ops with which transformers would make this mask.
    causal = {"decoder_attention_mask": torch.full((1, 1, TOKENS, TOKENS), -1e4).triu(1)}
    module = Called(
        lambda m, x, y: m(x, decoder_input_ids=y, use_cache=False, **causal).logits, model
    )
    return module, steps[0::2], steps[1::2]


def palettize(program: Any, path: Path) -> None:
    """Convert with coremltools, and give each weight a k-means palette of 6 bits."""
    converted = ct.convert(
        program.run_decompositions({}),
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    )
    config = optimize.OptimizationConfig(optimize.OpPalettizerConfig(mode="kmeans", nbits=6))
    optimize.palettize_weights(converted, config).save(str(path))


def judged(name: str, path: Path, module: Called, steps: Steps) -> float:
    """Print a row, and return its KL."""
    session = aneroid.Session(path)
    ours = torch.cat([torch.tensor(session(*step)[0]).float() for step in steps]).log_softmax(-1)
    right = torch.cat([module(*step) for step in steps]).log_softmax(-1)
    kl = float((right.exp() * (right - ours)).sum(-1).mean())
    same = float((ours.argmax(-1) == right.argmax(-1)).float().mean())
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    bits = 8 * size / sum(weight.numel() for weight in module.parameters())
    print(f"| {name} | {bits:.2f} | {kl:.4f} | {same:.0%} |", flush=True)
    return kl


def compare(name: str, module: Called, calibration: Steps, evaluation: Steps) -> bool:
    """Return whether Aneroid's file is the closer to PyTorch."""
    program = torch.export.export(module, calibration[0])
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "theirs.mlpackage"), Path(folder, "ours.mlpackage")
        palettize(program, theirs)
        limit = judged(f"{name}, coremltools", theirs, module, evaluation)
        aneroid.compile(program, calibration, ours, bits=6.5)
        return judged(f"{name}, Aneroid `--bits 6.5`", ours, module, evaluation) < limit


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of English .wav files: mono, 16 kHz")
    recordings = sorted(parser.parse_args().speech.rglob("*.wav"))
    if len(recordings) < 4:
        parser.error("it needs four recordings or more")
    torch.set_grad_enabled(False)
    print("| Model and method | Bits | KL | Same top choice |")
    results = [compare("ResNet-50", *resnet()), compare("Whisper-tiny", *whisper(recordings))]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
