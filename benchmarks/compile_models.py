"""Compiles real models, has PyTorch judge them, and sets the forecast beside the stock export's."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import mobilenet_v3
import pretrained
import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/python"))

import exporting

import aneroid

LANGUAGE_MODELS = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
NAMES = ["resnet-50", "mobilenet-v3", "vit-b16", "minilm", "whisper-tiny", "whisper-decoder"]
NAMES += LANGUAGE_MODELS


class Uncached(torch.nn.Module):
    """A decoder over a whole sequence, less all but its first output."""

    def __init__(self, model: Any, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Return the logits, or the last hidden state."""
        return self.model(**dict(zip(self.names, inputs, strict=True)), use_cache=False)[0]


def mobilenet() -> Any:
    """Return MobileNetV3 with random weights, and batch statistics that keep values in range."""
    model = mobilenet_v3.large().train()
    model(torch.randn(4, 3, 224, 224))
    return model


def model_and_inputs(name: str) -> tuple[Any, tuple[torch.Tensor, ...]]:
    """Return one of NAMES, in fp32."""
    torch.manual_seed(0)
    tokens = torch.randint(1000, 30000, (1, 64))
    if name in LANGUAGE_MODELS:
        model = transformers.AutoModelForCausalLM.from_pretrained(LANGUAGE_MODELS[name])
        return Uncached(model.float(), "input_ids"), (tokens,)
    if name == "whisper-decoder":
        decoder = transformers.AutoModel.from_pretrained(pretrained.SOURCES["whisper-tiny"]).decoder
        return Uncached(decoder, "input_ids", "encoder_hidden_states"), (
            tokens,
            torch.randn(1, 1500, 384),
        )
    model = mobilenet() if name == "mobilenet-v3" else pretrained.module(name)
    return model, (torch.from_numpy(pretrained.example(name)["x"]),)


def forecast(path: Path) -> tuple[float, float]:
    """Return the forecast time of a call, and the share of it that is on the Neural Engine."""
    report = aneroid.check(path)
    segments = [segment for program in report.programs for segment in program["segments"]]
    return report.ms, sum(s["ms"] for s in segments if s["unit"] == "ane") / report.ms


def measure(name: str, folder: Path, has_stock: bool) -> bool:
    """Print one row, and return whether it agrees with PyTorch and is placed no worse."""
    model, inputs = model_and_inputs(name)
    program = exporting.exported(model, inputs)
    try:
        path = aneroid.compile(program, inputs, folder / "ours.pte").path
    except aneroid.Error as error:
        print(f"{name}: {error}", flush=True)
        return False
    verdict = aneroid.verify(path, inputs, against=program)
    largest = max(output["error"] for output in verdict.data["outputs"])
    ours = forecast(path)
    stock = forecast(exporting.lower(folder / "stock.pte", program)) if has_stock else None
    row = f"| {name} | {largest:.2%} | {ours[1]:.0%} of {ours[0]:.1f} ms |"
    print(row + (f" {stock[1]:.0%} of {stock[0]:.1f} ms |" if stock else ""), flush=True)
    return verdict.ok and (stock is None or ours[1] >= stock[1])


def main() -> int:
    """Measure the models that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--no-stock", action="store_true", help="leave out the stock export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, Path(folder), not options.no_stock) for name in options.only]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
