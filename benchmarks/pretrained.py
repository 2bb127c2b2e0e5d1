"""The vision, text and speech models of the benchmark, for each of the three engines."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

SOURCES = {
    "resnet-50": "microsoft/resnet-50",
    "vit-b16": "google/vit-base-patch16-224",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "whisper-tiny": "openai/whisper-tiny",
}


class FirstOutput(torch.nn.Module):
    """A model of one input, less all but its first output."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        """The logits, or the last hidden state."""
        return self.model(x)[0]


def example(name: str) -> dict[str, NDArray[Any]]:
    """The input: an image, 128 tokens or 30 seconds of a spectrogram."""
    random = np.random.default_rng(0)
    if name == "minilm":
        return {"x": random.integers(1000, 30000, (1, 128), dtype=np.int32)}
    shape = (1, 80, 3000) if name == "whisper-tiny" else (1, 3, 224, 224)
    return {"x": random.standard_normal(shape, dtype=np.float32)}


def mobilenet() -> Any:
    """MobileNetV2 with random weights, and batch statistics that keep its values in range."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model(torch.randn(2, 3, 224, 224))
    return model


def module(name: str) -> torch.nn.Module:
    """The PyTorch model, in fp32."""
    if name == "mobilenet-v2":
        model = mobilenet()
    elif name in ("resnet-50", "vit-b16"):
        model = transformers.AutoModelForImageClassification.from_pretrained(SOURCES[name])
    else:
        model = transformers.AutoModel.from_pretrained(SOURCES[name])
    return FirstOutput(model.encoder if name == "whisper-tiny" else model).float().eval()


def export(name: str, folder: Path) -> float:
    """Writes model.mlpackage and model.onnx, and returns the model's floating-point operations."""
    import coremltools as ct

    model = module(name)
    inputs = (torch.from_numpy(example(name)["x"]),)
    program = torch.export.export(model, inputs)
    torch.onnx.export(program, f=folder / "model.onnx", input_names=["x"], verbose=False)
    ct.convert(
        program.run_decompositions({}),
        compute_precision=ct.precision.FLOAT32,
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    ).save(str(folder / "model.mlpackage"))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(*inputs)
    return float(counter.get_total_flops())
